"""What torch does: the library model for the interpreter, and the replay of its log."""
