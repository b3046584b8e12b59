"""Carries out edits on source text. Knows nothing of autograd."""
