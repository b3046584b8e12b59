"""One file a rule: a question to the trace, and the edits that might answer it."""
