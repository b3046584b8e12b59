"""Detectors for the rules: what is wrong, and where. They make no edits."""
