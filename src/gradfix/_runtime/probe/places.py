"""Finds the line of the user's own code in a stack."""

from __future__ import annotations

import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType

_NOT_THE_USERS = (str(Path(__file__).parent) + os.sep, str(Path(os.__file__).parent) + os.sep, "<")


def calling_place() -> dict[str, object] | None:
    return _first_own(traceback.walk_stack(sys._getframe()))


def raising_place(error: BaseException) -> dict[str, object] | None:
    return _first_own(reversed(list(traceback.walk_tb(error.__traceback__))))


def _first_own(frames: Iterable[tuple[FrameType, int]]) -> dict[str, object] | None:
    for frame, line in frames:
        path = frame.f_code.co_filename
        is_installed = "site-packages" in path or "dist-packages" in path
        is_torch = str(frame.f_globals.get("__name__")).startswith("torch.")
        if line and not (is_installed or is_torch or path.startswith(_NOT_THE_USERS)):
            return {
                "path": os.path.realpath(path),
                "line": line,
                "function": frame.f_code.co_name,
                "code": linecache.getline(path, line).strip(),
            }
    return None
