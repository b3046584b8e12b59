"""The part of `verify` and `--run` that runs inside the user's program.

This folder is copied out and imported under another name, by a Python that may be as old as 3.8
and may lack gradfix. So it uses relative imports and the standard library only, and it waits for
the program to import torch.
"""
