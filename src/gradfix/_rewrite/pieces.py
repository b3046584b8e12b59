"""New text that remembers where each part of it came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gradfix._source.span import Splice


class Piece(NamedTuple):
    text: str
    origin: int  # the offset of kept text; for new text, of its edit's anchor
    kept: bool = False
    moved: bool = False


def joined(pieces: Iterable[Piece]) -> str:
    return "".join(piece.text for piece in pieces)


def splices_of(pieces: Iterable[Piece], old_length: int) -> Iterator[Splice]:
    """The changes that turn the old text into `pieces`. They step around what stays in place."""
    cursor = 0
    pending: list[Piece] = []
    for piece in pieces:
        if piece.kept and not piece.moved and cursor <= piece.origin:
            if pending or cursor < piece.origin:
                yield Splice(cursor, piece.origin, joined(pending))
            cursor, pending = piece.origin + len(piece.text), []
        else:
            pending.append(piece)
    if pending or cursor < old_length:
        yield Splice(cursor, old_length, joined(pending))
