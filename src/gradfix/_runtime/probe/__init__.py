"""The part of `verify` that runs inside the user's program.

This folder is copied out and imported under another name, by a Python that may be as old as 3.7
and may lack gradfix. So it uses relative imports and the standard library only, and it waits for
the program to import torch.
"""
