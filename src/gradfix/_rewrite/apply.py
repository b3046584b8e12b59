"""Carries out a group of edits on one document: all of them, or none."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import NamedTuple

import libcst as cst

from gradfix._rewrite.editor import edited_module
from gradfix._rewrite.edits import Edit
from gradfix._rewrite.errors import RewriteError, too_deep
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.origins import Origins
from gradfix._rewrite.outline import outline
from gradfix._rewrite.pieces import Piece, joined, splices_of
from gradfix._rewrite.printing import printed
from gradfix._rewrite.source import Source
from gradfix._rewrite.targets import spans_of, whole_statements
from gradfix._rewrite.tree import Tree
from gradfix._source.document import Document, UnreadableError
from gradfix._source.span import Splice


class Rewritten(NamedTuple):
    document: Document
    tree: ast.Module
    # The old line and column of the character at a new line and column, as `ast` counts them.
    # A copy comes from its original, and new text from the start of its edit's `at`.
    origin: Callable[[int, int], tuple[int, int]]


def rewrite(document: Document, tree: ast.Module, edits: Sequence[Edit]) -> Rewritten:
    """Make the edits in `document`, whose tree is `tree`, or raise `RewriteError`."""
    source, pieces, changed = _patched(document, tree, edits)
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
    source = Source(document.text, tree, spans_of(edits))
    try:
        pieces = _transformed(source, list(dict.fromkeys(edits)))
    except RecursionError:
        raise too_deep() from None
    except cst.CSTValidationError as error:
        raise RewriteError(f"the result would not be valid: {error}") from error
    try:
        return source, pieces, document.spliced(_splices(source, pieces))
    except (UnreadableError, ValueError) as error:
        raise RewriteError(str(error)) from error


def _transformed(source: Source, edits: Sequence[Edit]) -> list[Piece]:
    found = (source.find(at, statement=kind) for at in spans_of(edits) for kind in (True, False))
    shown = outline(source, filter(None, found), whole_statements(source, edits))
    tree, ledger = Tree(source, shown), Ledger()
    return printed(tree, ledger, edited_module(tree, ledger, edits))


def _splices(source: Source, pieces: Sequence[Piece]) -> list[Splice]:
    splices = list(splices_of(pieces, len(source.text)))
    old = source.text.removesuffix(source.padding)
    if splices and splices[-1].end > len(old):
        # It touches a final line end that the document does not have.
        splices.pop()
        new = joined(pieces).removesuffix("\n").removesuffix("\r")
        start = splices[-1].end if splices else 0
        tail = new[start + sum(len(each.text) - (each.end - each.start) for each in splices) :]
        pairs = list(zip(old[start:], tail, strict=False))
        same = next((index for index, (was, now) in enumerate(pairs) if was != now), len(pairs))
        splices.append(Splice(start + same, len(old), tail[same:]))
    return splices
