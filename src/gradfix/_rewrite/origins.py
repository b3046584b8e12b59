"""From a position in the new text back to the old."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from gradfix._rewrite.pieces import Piece, joined

_NEWLINE = re.compile(rb"\r\n|\r|\n")
_FILLER = (b"", b"...")


class Origins:
    """Works in UTF-8 bytes throughout, as the columns of `ast` do."""

    def __init__(self, old: str, pieces: Sequence[Piece], new: str) -> None:
        self._old_lines = _line_starts(old)
        self._new_lines = _line_starts_in(joined(pieces), new)
        self._starts = [0, *accumulate(len(piece.text.encode()) for piece in pieces[:-1])]
        in_bytes, previous = {0: 0}, 0
        for offset in sorted({piece.origin for piece in pieces}):
            in_bytes[offset] = in_bytes[previous] + len(old[previous:offset].encode())
            previous = offset
        self._origins = [(in_bytes[piece.origin], piece.kept) for piece in pieces] or [(0, False)]

    def __call__(self, line: int, column: int) -> tuple[int, int]:
        offset = self._new_lines[line - 1] + column
        index = bisect_right(self._starts, offset) - 1
        origin, kept = self._origins[index]
        if kept:
            origin += offset - self._starts[index]
        old_line = bisect_right(self._old_lines, origin)
        return old_line, origin - self._old_lines[old_line - 1]


def _line_starts_in(written: str, new: str) -> list[int]:
    """Where each line of `new` starts in `written`.

    The two differ when a notebook cell is emptied: its blank lines and its separator then vanish.
    """
    starts = _line_starts(written)
    if written.rstrip() == new.rstrip():
        return starts
    lines = zip(starts, _NEWLINE.split(written.encode()), strict=True)
    code = (start for start, line in lines if line.strip() not in _FILLER)
    found = [0]
    for line in _NEWLINE.split(new.encode()):
        found.append(found[-1] if line.strip() in _FILLER else next(code))
    return found[1:]


def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in _NEWLINE.finditer(text.encode()))]
