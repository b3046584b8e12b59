"""What every codemod is: a transformer for one edit, which is handed the node at its span."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import Any, ClassVar, Generic, Protocol, TypeVar, cast

import libcst as cst

from gradfix._rewrite.edits import Edit, Side
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.paragraphs import Paragraph
from gradfix._rewrite.tree import Tree

EditT = TypeVar("EditT", bound=Edit)


class Phase(IntEnum):
    """The order of the edits of one node. Within a phase, they come as they were given."""

    DROP = auto()  # takes a part away
    ALTER = auto()  # changes or adds a part
    REPLACE = auto()  # puts another node there, and so must be the first
    WRAP = auto()  # builds on the node
    PLACE = auto()  # returns a `FlattenSentinel` of all that stands in a statement's place


class Host(Protocol):
    tree: Tree
    ledger: Ledger

    def edited(self, original: cst.CSTNodeT) -> cst.CSTNodeT:
        """An old node with the edits in it."""

    def copied(self, original: cst.CSTNodeT, edits: Iterable[Edit]) -> cst.CSTNodeT:
        """An old node with only these edits."""

    def paragraph(self, original: cst.CSTNode) -> Paragraph:
        """The comments around an old line or compound statement."""


class Codemod(cst.CSTTransformer, Generic[EditT]):
    """`updated_node` has the edits inside it already. Change old nodes with `ledger.changed`."""

    phase: ClassVar[Phase]
    takes: ClassVar[tuple[type | tuple[type, ...], str]] = cst.CSTNode, ""  # with its description

    def __init__(self, host: Host, edit: EditT) -> None:
        self.host, self.tree, self.ledger = host, host.tree, host.ledger
        self.edit = edit
        self.line = edit.at.line
        self.anchor = host.tree.source.offset(edit.at.line, edit.at.column)

    def result(self, original: cst.CSTNode, updated: cst.CSTNode) -> cst.CSTNode:
        kind, name = self.takes
        if not isinstance(original, kind):
            raise RewriteError(f"the code on line {self.line} is not {name}")
        return self.marked(cast(cst.CSTNode, self.on_leave(original, updated)))

    def rows(self, original: cst.CSTNode, updated: cst.CSTNode) -> list[cst.CSTNode]:
        rows = self.on_leave(original, updated)
        assert isinstance(rows, cst.FlattenSentinel)
        return [row if row is updated else self.marked(row) for row in rows]

    def marked(self, node: cst.CSTNode) -> cst.CSTNode:
        if isinstance(node, cst.EmptyLine):  # no edit is lost with it
            return node
        return self.ledger.marked(node, self.ledger.require(self.anchor))


class ExpressionCodemod(Codemod[EditT]):
    """For an edit that suits any kind of expression."""

    def leave_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        raise NotImplementedError

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        assert isinstance(updated_node, cst.BaseExpression)
        return cast(cst.CSTNodeT, self.leave_expression(updated_node))


class PlaceCodemod(Codemod[EditT]):
    """For an edit of what stands in the place of any kind of statement."""

    phase = Phase.PLACE

    def leave_statement(self, node: cst.CSTNode) -> Iterable[cst.CSTNode]:
        """Statement lines and `EmptyLine`s, and among them `node` if it stays."""
        raise NotImplementedError

    def on_leave(
        self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT
    ) -> cst.FlattenSentinel[Any]:
        return cst.FlattenSentinel(self.leave_statement(updated_node))


def beside(node: cst.CSTNode, side: Side, rows: Iterable[cst.CSTNode]) -> list[cst.CSTNode]:
    return [*rows, node] if side == "before" else [node, *rows]
