"""Which edits each node of the tree gets, and in what order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import libcst as cst

from gradfix._rewrite.codemods.base import Phase
from gradfix._rewrite.codemods.catalog import CODEMODS
from gradfix._rewrite.edits import Carried, Edit, Enclose, Relocate
from gradfix._rewrite.errors import RewriteError, conflict
from gradfix._rewrite.targets import target
from gradfix._rewrite.tree import Tree


class Plan:
    def __init__(self, tree: Tree, edits: Iterable[Edit]) -> None:
        self._tree = tree
        self.edits: dict[cst.CSTNode, list[Edit]] = {}
        self.enclosures: dict[cst.CSTNode, list[Enclose]] = defaultdict(list)  # by block
        self.moved: set[cst.CSTNode] = set()
        self.repeated_headers: set[cst.CSTNode] = set()
        self._pinned: set[cst.CSTNode] = set()  # statements that an edit needs in their place
        for edit in edits:
            self._add(edit)
        for statement in self.moved & self._pinned:  # would the edit follow it, or stay behind?
            raise conflict(tree.line_of(statement))
        self.edits = {node: _in_order(own) for node, own in self.edits.items()}
        changing = [*self.edits, *self._pinned, *self.moved]
        self.paths = {node for each in changing for node in tree.lineage(each)}

    def _add(self, edit: Edit) -> None:
        tree = self._tree
        found, edit = target(tree.source, edit)
        node = tree.node(found)
        if isinstance(edit, Enclose):
            self.enclosures[tree.block_of(node)].append(edit)
            self._pinned |= {node, tree.statement(tree.source.statement(edit.last))}
            return
        self.edits.setdefault(node, []).append(edit)
        if CODEMODS[type(edit)].phase is Phase.PLACE:
            self._pinned.add(node)
        for carried in edit.statements if isinstance(edit, Relocate) else ():
            self._add_carried(carried)

    def _add_carried(self, carried: Carried) -> None:
        tree, line = self._tree, carried.statement.line
        if not all(carried.statement.contains(edit.at) for edit in carried.edits):
            raise RewriteError(f"an edit lies outside the statement on line {line}")
        if carried.under is not None:
            self.repeated_headers.add(tree.statement(tree.source.statement(carried.under)))
        if carried.copy:
            return
        statement = tree.statement(tree.source.statement(carried.statement))
        if statement in self.moved:
            raise conflict(line)
        self.moved.add(statement)
        for edit in carried.edits:
            self._add(edit)


def _in_order(edits: list[Edit]) -> list[Edit]:
    edits = sorted(dict.fromkeys(edits), key=lambda edit: CODEMODS[type(edit)].phase)
    phases = [CODEMODS[type(edit)].phase for edit in edits]
    if Phase.REPLACE in phases[1:]:  # it would undo the edit before it
        raise conflict(edits[0].at.line)
    return edits
