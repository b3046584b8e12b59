"""Which old node a new one continues, and which edits made it.

libcst's nodes are immutable and have no room for this, so it is kept beside them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import libcst as cst


@dataclass(frozen=True, eq=False)
class Mark:
    """Stands on the result of an edit. New text below it comes from `anchor`."""

    anchor: int
    moves: bool = False  # old text below it has left its place


class Ledger:
    def __init__(self) -> None:
        self.required: list[Mark] = []  # if one is missing in the end, another edit has undone it
        self._originals: dict[cst.CSTNode, cst.CSTNode] = {}
        self._marks: dict[cst.CSTNode, tuple[Mark, ...]] = {}

    def original(self, node: cst.CSTNode) -> cst.CSTNode:
        return self._originals.get(node, node)

    def marks(self, node: cst.CSTNode) -> tuple[Mark, ...]:
        """In the order in which they were made."""
        return self._marks.get(node, ())

    def continues(self, new: cst.CSTNodeT, old: cst.CSTNode) -> cst.CSTNodeT:
        self._originals[new] = self.original(old)
        if old in self._marks:
            self._marks[new] = self._marks[old]
        return new

    def changed(self, node: cst.CSTNodeT, **changes: Any) -> cst.CSTNodeT:
        """`with_changes`, for a node that may be old: its own tokens keep their origin."""
        return self.continues(node.with_changes(**changes), node)

    def marked(self, node: cst.CSTNodeT, mark: Mark) -> cst.CSTNodeT:
        if isinstance(node, cst.SimpleStatementLine):  # its statements may yet join another line
            node = self.changed(node, body=[self.marked(each, mark) for each in node.body])
        else:
            node = self.changed(node)
        self._marks[node] = (*self.marks(node), mark)
        return node

    def require(self, anchor: int) -> Mark:
        self.required.append(Mark(anchor))
        return self.required[-1]


class Tracking(cst.CSTTransformer):
    """Keeps the ledger as it goes. By itself it makes a deep copy."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def on_leave(
        self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT
    ) -> cst.CSTNodeT | cst.RemovalSentinel | cst.FlattenSentinel[cst.CSTNodeT]:
        if updated_node is original_node:  # a node has one position, so it may stand only once
            updated_node = updated_node.with_changes()
        return super().on_leave(original_node, self.ledger.continues(updated_node, original_node))

    def applied_to(self, node: cst.CSTNodeT) -> cst.CSTNodeT:
        return cst.ensure_type(node.visit(self), type(node))
