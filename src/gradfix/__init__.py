"""Finds autograd mistakes in PyTorch training code and repairs them.

The names in `__all__` are the public API. Every module below this one is private.
"""

from typing import Any

from gradfix._api import check_paths, check_source, fix_paths, fix_source
from gradfix._results import (
    Coverage,
    FileChange,
    Finding,
    Fix,
    GradfixError,
    Place,
    Result,
    Skipped,
)
from gradfix._version import __version__

__all__ = [
    "Coverage",
    "FileChange",
    "Finding",
    "Fix",
    "GradfixError",
    "Place",
    "Result",
    "Skipped",
    "__version__",
    "check_paths",
    "check_source",
    "fix_paths",
    "fix_source",
]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext gradfix`."""
    from gradfix._notebook import Explainer

    shell.user_ns_hidden["_gradfix"] = explain = Explainer(shell).after_cell
    shell.events.register("post_run_cell", explain)


def unload_ipython_extension(shell: Any) -> None:
    shell.events.unregister("post_run_cell", shell.user_ns_hidden.pop("_gradfix"))
