"""Results as patches, as text for a terminal, and as JSON."""
