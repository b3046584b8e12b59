"""Finds autograd mistakes in PyTorch training code and repairs them."""
