"""Which repository and which project a path belongs to."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

INSTALL_FOLDERS = frozenset({"site-packages", "dist-packages"})
_PROJECT_MARKS = (".git", "pyproject.toml", "setup.py")


def repository_root(folder: Path) -> Path | None:
    return next((up for up in (folder, *folder.parents) if _holds(up, ".git")), None)


def project_root(path: Path) -> Path:
    """The folder in which the callers of `path` are sought."""
    path = Path(os.path.realpath(path))
    folder = path if os.access(path, os.F_OK) and path.is_dir() else path.parent
    candidates = list(_own_folders(folder))
    for candidate in candidates:
        marks = [mark for mark in _PROJECT_MARKS if _holds(candidate, mark)]
        # Inside a package, `setup.py` is a module like any other.
        if marks and not (marks == ["setup.py"] and _holds(candidate.parent, "__init__.py")):
            return candidate
    top = folder
    for candidate in candidates:
        if not _holds(candidate, "__init__.py"):
            break
        top = candidate
    return top


def _own_folders(folder: Path) -> Iterator[Path]:
    """`folder` and those above it, short of any that unrelated projects share."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - never raises
    for candidate in (folder, *folder.parents):
        if candidate in (home, candidate.parent) or candidate.name in INSTALL_FOLDERS:
            return
        yield candidate


def _holds(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.F_OK)  # `Path.exists` raises in a folder that is closed
