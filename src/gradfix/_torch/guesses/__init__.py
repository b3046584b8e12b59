"""All that gradfix believes without seeing it, and the record of where it did."""
