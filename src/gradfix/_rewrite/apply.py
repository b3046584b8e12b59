"""Carries out a group of edits on one document: all of them, or none."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gradfix._rewrite import lexing
from gradfix._rewrite.blocks import all_patches
from gradfix._rewrite.edits import DropArgument, Edit, Relocate, Unwrap
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.origins import Origins
from gradfix._rewrite.pieces import Patch, Piece, joined, narrowed
from gradfix._rewrite.source import Source
from gradfix._source.document import Document, UnreadableError
from gradfix._source.span import Span, Splice


class Rewritten(NamedTuple):
    document: Document
    tree: ast.Module
    # The old line and column of the character at a new line and column, as `ast` counts them.
    # A copy comes from its original, and new text from the start of its edit's `at`.
    origin: Callable[[int, int], tuple[int, int]]


def rewrite(document: Document, tree: ast.Module, edits: Sequence[Edit]) -> Rewritten:
    """Make the edits in `document`, whose tree is `tree`, or raise `RewriteError`."""
    source, pieces, changed = _patched(document, tree, edits)
    if lost := _comments(document.text) - _comments(changed.text):
        raise RewriteError(f"the comment `{next(iter(lost))}` would be lost")
    try:
        return Rewritten(changed, changed.parse(), Origins(source.text, pieces, changed.text))
    except UnreadableError as error:
        raise RewriteError(f"the result would not parse: {error}") from error


def preview(document: Document, tree: ast.Module, edits: Sequence[Edit]) -> bytes:
    """The file with edits that `rewrite` has accepted. Parsing it for each would be quadratic."""
    return _patched(document, tree, edits)[2].data


def _patched(
    document: Document, tree: ast.Module, edits: Sequence[Edit]
) -> tuple[Source, Sequence[Piece], Document]:
    edits = list(dict.fromkeys(edits))
    source = Source(document.text, tree, _spans(edits))
    try:
        patches = all_patches(source, edits)
    except RecursionError:
        raise RewriteError("the edits are nested too deeply") from None
    pieces = source.patched(0, len(source.text), patches)
    text = joined(pieces)
    if source.padding:
        text = text.removesuffix("\n").removesuffix("\r")
    try:
        return source, pieces, document.spliced(_splices(source, patches, text))
    except (UnreadableError, ValueError) as error:
        raise RewriteError(str(error)) from error


def _spans(edits: Sequence[Edit]) -> Iterator[Span]:
    for edit in edits:
        yield edit.at
        if isinstance(edit, Unwrap):
            yield edit.keep
        elif isinstance(edit, DropArgument):
            yield edit.value
        elif isinstance(edit, Relocate):
            for carried in edit.statements:
                yield from (carried.statement, carried.under or carried.statement)
                yield from _spans(carried.edits)


def _comments(text: str) -> Counter[str]:
    return Counter(match[0].rstrip() for match in lexing.comments(text))


def _splices(source: Source, patches: list[Patch], new: str) -> list[Splice]:
    splices: list[Splice] = []
    for patch in patches:
        for splice in narrowed(patch):
            if splices and splices[-1].end == splice.start:
                last = splices.pop()
                splice = Splice(last.start, splice.end, last.text + splice.text)
            splices.append(splice)
    old = source.text.removesuffix(source.padding)
    if splices and splices[-1].end > len(old):
        # It touches a final line end that the document does not have.
        splices.pop()
        start = splices[-1].end if splices else 0
        tail = new[start + sum(len(each.text) - (each.end - each.start) for each in splices) :]
        pairs = list(zip(old[start:], tail, strict=False))
        same = next((index for index, (was, now) in enumerate(pairs) if was != now), len(pairs))
        splices.append(Splice(start + same, len(old), tail[same:]))
    return splices
