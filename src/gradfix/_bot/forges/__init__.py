"""One file for each kind of forge, behind the interface in `forge.py`."""
