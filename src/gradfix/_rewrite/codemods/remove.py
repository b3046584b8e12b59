"""A statement goes. Its comments stay."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.codemods.base import (
    PlaceCodemod,
)
from gradfix._rewrite.edits import Remove


class RemoveCodemod(PlaceCodemod[Remove]):
    def leave_statement(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        return remains(node)


def remains(statement: cst.CSTNode) -> list[cst.CSTNode]:
    return [cst.EmptyLine(comment=each) for each in nodes.in_order(statement, cst.Comment)]


def is_idle_when_empty(original: cst.CSTNode, updated: cst.CSTNode, *, is_repeated: bool) -> bool:
    """Whether a compound statement goes too, once all of its body has."""
    if isinstance(original, cst.With):  # only if its header has gone along with its body
        return is_repeated and not any(item.asname for item in original.items)
    if isinstance(original, cst.If) and isinstance(updated, cst.If):
        is_edited = updated.test is not original.test
        return not (original.orelse or is_edited or nodes.has_effects(original.test))
    return False
