"""Copied to the front of PYTHONPATH, so that every Python process of the command runs it."""

import importlib
import os
import sys


def _start() -> None:
    folder = os.path.dirname(__file__)  # noqa: PTH120
    if sys.version_info < (3, 8):  # noqa: UP036 - it could not keep the files safe
        return
    importlib.import_module("_gradfix_probe.start").start(folder)
    sys.path[:] = [entry for entry in sys.path if entry != folder]

    # The user's own sitecustomize, which this one hides, must still run.
    this = sys.modules.pop("sitecustomize")
    try:
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    _start()
