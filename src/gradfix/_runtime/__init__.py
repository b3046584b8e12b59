"""Runs the user's program with and without the fixes, and compares the two."""

STEPS = 20
TIMEOUT = 600.0  # seconds, for each run
OBSERVED_STEPS = 200
