"""Reads the places out of a traceback, as Python or IPython prints it."""

from __future__ import annotations

import os
import re
from pathlib import Path, PureWindowsPath

from gradfix._source.roots import INSTALL_FOLDERS

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FRAME = re.compile(r'File "(?P<path>[^"\n]+)", line (\d+)|File (?P<own>[^"\n]+?\.py):(\d+)')


def plain(text: str) -> str:
    return _COLOUR.sub("", text)


def places_in(text: str, directory: Path) -> list[tuple[Path, int]]:
    """Those in the files under `directory`, also if it was printed on another machine."""
    found = []
    for frame in _FRAME.finditer(plain(text)):
        parts = PureWindowsPath(frame["path"] or frame["own"]).parts  # it takes both slashes
        if INSTALL_FOLDERS.isdisjoint(parts) and (file := _under(directory, parts)):
            found.append((file, int(frame[2] or frame[4])))
    return found


def _under(directory: Path, parts: tuple[str, ...]) -> Path | None:
    is_library = any(re.fullmatch(r"python\d[\d.]*", part) for part in parts)
    for start in () if is_library else range(len(parts)):
        file = directory.joinpath(*parts[start:])
        if ".." not in parts[start:] and os.path.isfile(file):  # noqa: PTH113 - never raises
            return file.resolve()
    return None
