"""The edited tree as pieces of the old text and of new text."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.errors import RewriteError, conflict
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.pieces import Piece
from gradfix._rewrite.tree import Tree


def printed(tree: Tree, ledger: Ledger, module: cst.Module) -> list[Piece]:
    """Raises RewriteError if an edit or a comment is missing from the result."""
    order = list(nodes.walk(module))
    _check(tree, ledger, order)
    if len(order) == 1:  # libcst would print a line end
        return []
    code = module.code
    ranges = nodes.ranges(module, code, inclusive=True)
    anchors: list[int | None] = [None] * len(code)
    moved = [False] * len(code)
    for node in filter(ledger.marks, order):
        (start, end), marks = ranges[node], ledger.marks(node)
        anchors[start:end] = [marks[0].anchor] * (end - start)
        if any(mark.moves for mark in marks):
            moved[start:end] = [True] * (end - start)

    olds = _old_indices(tree, ledger, code, _owners(order, ranges))
    shifts = (None if old is None else old - index for index, old in enumerate(olds))
    return list(_pieces(tree, code, list(zip(shifts, anchors, moved, strict=True))))


def _check(tree: Tree, ledger: Ledger, order: list[cst.CSTNode]) -> None:
    present = {mark for node in order for mark in ledger.marks(node)}
    for mark in ledger.required:
        if mark not in present:
            raise conflict(tree.source.line_of(mark.anchor))
    if lost := _comments(tree.ranges) - _comments(order):
        raise RewriteError(f"the comment `{next(iter(lost))}` would be lost")


def _comments(found: Iterable[cst.CSTNode]) -> Counter[str]:
    return Counter(node.value.rstrip() for node in found if isinstance(node, cst.Comment))


def _owners(order: list[cst.CSTNode], ranges: nodes.Ranges) -> list[cst.CSTNode]:
    """The innermost node that holds each character."""
    owners: list[cst.CSTNode] = []
    for node in order:
        start, end = ranges.get(node, (0, 0))
        owners[start:end] = [node] * (end - start)
    return owners


def _old_indices(
    tree: Tree, ledger: Ledger, code: str, owners: list[cst.CSTNode]
) -> Iterator[int | None]:
    """Where each character was in the old code: among those of its owner's original, in order."""
    indices: dict[cst.CSTNode, list[int]] = defaultdict(list)
    for index, owner in enumerate(_owners(list(nodes.walk(tree.module)), tree.ranges)):
        indices[owner].append(index)
    cursors: dict[cst.CSTNode, int] = defaultdict(int)
    for character, owner in zip(code, owners, strict=True):
        own, cursor = indices.get(ledger.original(owner), []), cursors[owner]
        if character not in " \t":  # the indentation may have shrunk
            while cursor < len(own) and tree.code[own[cursor]] in " \t":
                cursor += 1
        if cursor < len(own) and tree.code[own[cursor]] == character:
            cursors[owner] = cursor + 1
            yield own[cursor]
        else:
            yield None


def _pieces(
    tree: Tree, code: str, facts: list[tuple[int | None, int | None, bool]]
) -> Iterator[Piece]:
    """One for each run of characters that have the same shift, anchor and movement."""
    source = tree.source
    index = end = 0
    for (shift, anchor, moved), run in groupby(facts):
        first, index = index, index + len(list(run))
        if shift is None:
            origin = end if anchor is None else anchor
            yield Piece(code[first:index].replace("\n", source.newline(origin)), origin)
        else:
            start, end = tree.offsets[first + shift], tree.offsets[index + shift]
            yield Piece(source.text[start:end], start, kept=True, moved=moved)
