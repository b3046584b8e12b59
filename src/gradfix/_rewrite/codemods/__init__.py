"""One libcst transformer for each kind of edit."""
