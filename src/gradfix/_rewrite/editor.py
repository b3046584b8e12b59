"""One walk over the tree, which hands each edited node to its codemods, innermost first."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

import libcst as cst

from gradfix._rewrite.codemods.base import Codemod, Phase
from gradfix._rewrite.codemods.catalog import CODEMODS
from gradfix._rewrite.codemods.enclose import EncloseCodemod
from gradfix._rewrite.codemods.remove import is_idle_when_empty, remains
from gradfix._rewrite.edits import Edit
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.layout import Layout, Outcome
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.nodes import children, code_of, walk
from gradfix._rewrite.paragraphs import Block, Paragraph, Row, paragraphs, without_lines
from gradfix._rewrite.parentheses import fitted
from gradfix._rewrite.plan import Plan
from gradfix._rewrite.tree import Tree


def edited_module(tree: Tree, ledger: Ledger, edits: Iterable[Edit]) -> cst.Module:
    editor = Editor(tree, ledger, edits)
    module = editor.edited(tree.module)
    if stranded := editor.waiting:
        line = min(map(tree.line_of, stranded))
        raise RewriteError(f"the statement on line {line} cannot move into itself")
    return module


class Editor(cst.CSTTransformer):
    def __init__(self, tree: Tree, ledger: Ledger, edits: Iterable[Edit]) -> None:
        self.tree = tree
        self.ledger = ledger
        self._plan = plan = Plan(tree, edits)
        self.waiting = set(plan.moved)  # each is edited only when it arrives
        self._results: dict[cst.CSTNode, cst.CSTNode] = {}
        self._paragraphs: dict[cst.CSTNode, Paragraph] = {}
        self._outcomes: dict[cst.CSTNode, Outcome] = {}
        self._disturbed: set[cst.CSTNode] = set()  # the blocks of the statements with an outcome
        self._layout = Layout(tree, ledger, self._outcomes)
        self._enclosers = {
            block: EncloseCodemod(self, own) for block, own in plan.enclosures.items()
        }
        self._beside_keywords = _beside_keywords(tree, plan.edits)
        for statement in plan.moved:
            outcome = self._outcome(statement)
            outcome.is_gone = outcome.is_moved = True

    def edited(self, original: cst.CSTNodeT) -> cst.CSTNodeT:
        self.waiting.discard(original)
        return cast(cst.CSTNodeT, original.visit(self))

    def copied(self, original: cst.CSTNodeT, edits: Iterable[Edit]) -> cst.CSTNodeT:
        return Editor(self.tree, self.ledger, edits).edited(original)

    def paragraph(self, original: cst.CSTNode) -> Paragraph:
        if original not in self._paragraphs:
            block = self.tree.parents[original]
            assert isinstance(block, Block)
            self._paragraphs.update(zip(block.body, paragraphs(self.ledger, block)[0], strict=True))
        return self._paragraphs[original]

    def on_visit(self, node: cst.CSTNode) -> bool:
        return node in self._plan.paths and node not in self._results and node not in self.waiting

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        if self.on_visit(original_node):
            node = self.ledger.continues(updated_node, original_node)
            self._results[original_node] = self._finished(original_node, node)
        elif isinstance(original_node, cst.SimpleWhitespace) and self._would_fuse(original_node):
            return cast(cst.CSTNodeT, cst.SimpleWhitespace(" "))
        return cast(cst.CSTNodeT, self._results.get(original_node, original_node))

    def _finished(self, original: cst.CSTNode, node: cst.CSTNode) -> cst.CSTNode:
        if original in self._disturbed:
            node = self._layout.rebuilt(original, node)
        if original in self._enclosers:
            node = cast(cst.CSTNode, self._enclosers[original].on_leave(original, node))
        edits = self._plan.edits.get(original, ())
        codemods = [CODEMODS[type(edit)](self, edit) for edit in edits]
        for codemod in codemods:
            if codemod.phase is not Phase.PLACE:
                node = codemod.result(original, node)
        if isinstance(node, cst.BaseExpression) and any(c.phase > Phase.ALTER for c in codemods):
            node = fitted(self.ledger, node, *self.tree.surroundings(original))
        if original in self.tree.starts:
            self._place(original, node, [c for c in codemods if c.phase is Phase.PLACE])
            if encloser := self._enclosers.get(self.tree.block_of(original)):
                node = encloser.flagged(original, node)
        return node

    def _place(
        self, original: cst.CSTNode, node: cst.CSTNode, codemods: Iterable[Codemod[Any]]
    ) -> None:
        """Note what is to stand in the place of a statement. `Layout` sees to it."""
        bare = without_lines(self.ledger, node)
        results = [codemod.rows(original, bare) for codemod in codemods]
        if self._is_emptied(original) and is_idle_when_empty(
            original, node, is_repeated=original in self._plan.repeated_headers
        ):
            results.append(remains(bare))
        for rows in results:
            outcome = self._outcome(original)
            if bare in rows:
                index = rows.index(bare)
                outcome.before += cast(list[Row], rows[:index])
                outcome.after += cast(list[Row], rows[index + 1 :])
            else:
                outcome.is_gone, outcome.left = True, cast(list[Row], rows)

    def _is_emptied(self, statement: cst.CSTNode) -> bool:
        is_elif = isinstance(self.tree.parents[statement], cst.If)
        is_in_place = not is_elif and statement not in self._plan.moved
        return is_in_place and not self._layout.emptied.isdisjoint(children(statement))

    def _outcome(self, statement: cst.CSTNode) -> Outcome:
        self._disturbed.add(self.tree.block_of(statement))
        return self._outcomes.setdefault(statement, Outcome())

    def _would_fuse(self, space: cst.SimpleWhitespace) -> bool:
        """Whether an expression that touches a keyword, as in `return[a]`, now needs a space."""
        start, end = self.tree.ranges[space]
        if start < end or start not in self._beside_keywords:
            return False
        expression, side = self._beside_keywords.pop(start)
        new = self.edited(expression)
        # libcst rejects these two beside a keyword even in parentheses.
        is_rejected = any(isinstance(part, cst.IfExp | cst.Lambda) for part in walk(new))
        return is_rejected or _is_in_word(code_of(new)[side])


def _beside_keywords(
    tree: Tree, edited: Iterable[cst.CSTNode]
) -> dict[int, tuple[cst.CSTNode, int]]:
    """By offset, the outermost expression that touches a word there, and the index of that end."""
    found: dict[int, tuple[cst.CSTNode, int]] = {}
    expressions = (node for node in edited if isinstance(node, cst.BaseExpression))
    for node in sorted(expressions, key=lambda node: tree.ranges[node][1] - tree.ranges[node][0]):
        start, end = tree.ranges[node]
        if _is_in_word(tree.code[start - 1]):
            found[start] = node, 0
        if _is_in_word(tree.code[end]):
            found[end] = node, -1
    return found


def _is_in_word(character: str) -> bool:
    return f"_{character}".isidentifier()
