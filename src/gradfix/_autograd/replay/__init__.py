"""Goes through the interpreter's log as autograd would."""
