"""Abstract interpretation of Python. Knows no torch; gives an append-only log of operations."""
