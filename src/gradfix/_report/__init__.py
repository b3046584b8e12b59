"""Results as patches, as text for a terminal, as a page, and in the formats of other programs."""
