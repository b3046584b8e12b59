"""Works out edits for the rules. Here, and not in a rule, the graph meets the syntax."""
