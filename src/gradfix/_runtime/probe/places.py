"""Finds the lines of the user's own code in a stack."""

from __future__ import annotations

import functools
import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_NOT_THE_USERS = (str(Path(__file__).parent) + os.sep, str(Path(os.__file__).parent) + os.sep, "<")

# The files of the project that are observed: from the name in their code to their real path.
own_files: dict[str, str] = {}


def calling_place() -> dict[str, object] | None:
    return _first_own(traceback.walk_stack(sys._getframe()))


def raising_place(error: BaseException) -> dict[str, object] | None:
    return _first_own(reversed(list(traceback.walk_tb(error.__traceback__))))


def own_stack(error: BaseException | None = None) -> tuple[tuple[str, int, str], ...]:
    """The path, line and function of each observed frame, from the innermost."""
    frames = list(traceback.walk_tb(error.__traceback__))[::-1] if error else None
    return tuple(
        (own_files[frame.f_code.co_filename], line, frame.f_code.co_name)
        for frame, line in frames or traceback.walk_stack(sys._getframe())
        if frame.f_code.co_filename in own_files
    )


def _first_own(frames: Iterable[tuple[FrameType, int]]) -> dict[str, object] | None:
    for frame, line in frames:
        path = frame.f_code.co_filename
        is_installed = "site-packages" in path or "dist-packages" in path
        is_torch = str(frame.f_globals.get("__name__")).startswith("torch.")
        is_outside = bool(own_files) and path not in own_files
        if line and not (is_installed or is_torch or is_outside or path.startswith(_NOT_THE_USERS)):
            return _place(path, line, frame.f_code.co_name)
    return None


@functools.lru_cache(maxsize=1024)
def _place(path: str, line: int, function: str) -> dict[str, object]:
    code = linecache.getline(path, line).strip()
    return {"path": os.path.realpath(path), "line": line, "function": function, "code": code}
