"""Finds autograd mistakes in PyTorch training code and repairs them.

The names in `__all__` are the public API. Every module below this one is private.
"""

from gradfix._api import (
    check_paths,
    check_source,
    fix_paths,
    fix_source,
    load_ipython_extension,
    unload_ipython_extension,
)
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
    "load_ipython_extension",
    "unload_ipython_extension",
]
