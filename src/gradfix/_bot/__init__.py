"""The pull-request bot. `fleet.py` goes through the targets, `lifecycle.py` tends each one."""
