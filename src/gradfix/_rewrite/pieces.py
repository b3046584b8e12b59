"""New text that remembers where each part of it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gradfix._source.span import Splice


class Piece(NamedTuple):
    text: str
    origin: int  # the offset of kept text; for new text, of its edit's anchor
    kept: bool = False


class Patch(NamedTuple):
    """The old text from `start` to `end` gives way to `pieces`."""

    start: int
    end: int
    pieces: Sequence[Piece] = ()


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def respliced(pieces: Sequence[Piece], splices: Iterable[Splice]) -> list[Piece]:
    """Make ordered changes to the text of `pieces`, at offsets counted in that text."""
    origins = [
        (piece.origin + index * piece.kept, piece.kept)
        for piece in pieces
        for index in range(len(piece.text))
    ]
    text = joined(pieces)

    def runs(start: int, end: int) -> Iterator[Piece]:
        while start < end:
            origin, kept = origins[start]
            stop = start + 1
            while stop < end and origins[stop] == (origin + (stop - start) * kept, kept):
                stop += 1
            yield Piece(text[start:stop], origin, kept)
            start = stop

    result: list[Piece] = []
    cursor = 0
    for splice in splices:
        result += runs(cursor, splice.start)
        if splice.text:
            result.append(Piece(splice.text, origins[splice.start][0]))
        cursor = splice.end
    return [*result, *runs(cursor, len(text))]


def narrowed(patch: Patch) -> Iterator[Splice]:
    """The patch as splices that step around whatever it leaves in place."""
    cursor = patch.start
    pending = ""
    for piece in patch.pieces:
        if piece.kept and cursor <= piece.origin <= patch.end - len(piece.text):
            if pending or cursor < piece.origin:
                yield Splice(cursor, piece.origin, pending)
            cursor, pending = piece.origin + len(piece.text), ""
        else:
            pending += piece.text
    if pending or cursor < patch.end:
        yield Splice(cursor, patch.end, pending)
