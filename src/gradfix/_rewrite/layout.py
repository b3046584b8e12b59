"""Puts a block together again, once statements have arrived in it or left it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import libcst as cst

from gradfix._rewrite.errors import entangled
from gradfix._rewrite.ledger import Ledger, Mark
from gradfix._rewrite.paragraphs import Block, Paragraph, Row, paragraphs, with_rows
from gradfix._rewrite.spacing import closed_up, is_blank, is_set_apart
from gradfix._rewrite.tree import Tree

_Line = cst.SimpleStatementLine | cst.SimpleStatementSuite


@dataclass
class Outcome:
    """What becomes of one statement's place."""

    before: list[Row] = field(default_factory=list)
    after: list[Row] = field(default_factory=list)
    left: list[Row] = field(default_factory=list)  # the comments from inside a removed statement
    is_gone: bool = False
    is_moved: bool = False  # and has taken its comments along


class Layout:
    def __init__(self, tree: Tree, ledger: Ledger, outcomes: Mapping[cst.CSTNode, Outcome]) -> None:
        self._tree = tree
        self._ledger = ledger
        self._outcomes = outcomes  # by original statement
        self.emptied: set[cst.CSTNode] = set()  # the original blocks that now hold only `pass`

    def rebuilt(self, original: cst.CSTNode, updated: cst.CSTNode) -> cst.CSTNode:
        if isinstance(original, Block) and isinstance(updated, Block):
            return self._block(original, updated)
        suite = cst.SimpleStatementSuite
        return self._suite(cst.ensure_type(original, suite), cst.ensure_type(updated, suite))

    def _block(self, original: Block, updated: Block) -> Block:
        found, footer = paragraphs(self._ledger, updated)
        rows: list[Row | None] = []
        for old, paragraph in zip(original.body, found, strict=True):
            outcome = self._outcome(old, paragraph)
            is_first = old is original.body[0]
            rows += [*paragraph.loose, *self._rows(paragraph, outcome, is_first=is_first)]
            if is_first:
                place_for_pass = len(rows)
        has_statement = any(isinstance(row, cst.BaseStatement) for row in rows)
        if not has_statement and isinstance(original, cst.IndentedBlock):
            line = cst.SimpleStatementLine([self._pass(original)])
            rows[place_for_pass - (rows[place_for_pass - 1] is None) : place_for_pass] = [line]
        return with_rows(self._ledger, updated, closed_up(self._tree, [*rows, *footer]))

    def _suite(
        self, original: cst.SimpleStatementSuite, updated: cst.SimpleStatementSuite
    ) -> cst.SimpleStatementSuite:
        """The statements that share a line with the header of their block."""
        outcomes = [self._outcomes.get(old, Outcome()) for old in original.body]
        body = self._joined(original, updated.body, outcomes) or [self._pass(original)]
        return self._ledger.changed(updated, body=body)

    def _pass(self, block: cst.BaseSuite) -> cst.Pass:
        self.emptied.add(block)
        first = block.body[0]
        first = first.body[0] if isinstance(first, cst.SimpleStatementLine) else first
        return self._ledger.marked(cst.Pass(), Mark(self._tree.starts[first]))

    def _outcome(self, old: cst.CSTNode, paragraph: Paragraph) -> Outcome:
        """That of a whole line. What happens between its semicolons is done in `paragraph`."""
        line = paragraph.statement
        if not isinstance(old, cst.SimpleStatementLine):
            return self._outcomes.get(old, Outcome())
        assert isinstance(line, cst.SimpleStatementLine)
        parts = [replace(self._outcomes.get(each, Outcome())) for each in old.body]
        whole = Outcome(parts[0].before, parts[-1].after, [r for p in parts for r in p.left])
        parts[0].before, parts[-1].after = [], []
        if body := self._joined(old, line.body, parts):
            paragraph.statement = self._ledger.changed(line, body=body)
            return whole
        whole.is_gone, whole.is_moved = True, len(parts) == 1 and parts[0].is_moved
        if line.trailing_whitespace.comment and not whole.is_moved:
            whole.left.append(cst.EmptyLine(comment=line.trailing_whitespace.comment))
        return whole

    def _joined(
        self,
        old: _Line,
        statements: Sequence[cst.BaseSmallStatement],
        outcomes: Sequence[Outcome],
    ) -> list[cst.BaseSmallStatement]:
        body: list[cst.BaseSmallStatement] = []
        for statement, outcome in zip(statements, outcomes, strict=True):
            body += self._in_line(old, outcome.before)
            body += [] if outcome.is_gone else [statement]
            body += self._in_line(old, outcome.after)
        if body and body[-1] is not statements[-1]:  # the line ends as it did
            default = cst.MaybeSentinel.DEFAULT
            body = [
                self._ledger.changed(each, semicolon=default) if each is statements[-1] else each
                for each in body
            ]
            body[-1] = self._ledger.changed(body[-1], semicolon=statements[-1].semicolon)
        return body

    def _in_line(self, old: _Line, rows: list[Row]) -> Iterator[cst.BaseSmallStatement]:
        for row in rows:
            if isinstance(row, cst.SimpleStatementLine):
                yield self._ledger.changed(row.body[0], semicolon=cst.MaybeSentinel.DEFAULT)
            elif not isinstance(row, cst.EmptyLine):
                raise entangled(self._tree.line_of(old.body[0]))

    def _rows(self, paragraph: Paragraph, outcome: Outcome, *, is_first: bool) -> list[Row | None]:
        before, heading = outcome.before, paragraph.heading
        if outcome.is_moved:
            return [None]
        if before and is_blank(self._tree, before[0]):  # the statement's own gap is above
            before = before[1:]
        own: list[Row] = [paragraph.statement, *paragraph.hanging]
        if outcome.is_gone:
            own = [cst.EmptyLine(comment=line.comment) for line in paragraph.hanging]
        own = [*outcome.left, *own, *outcome.after]
        if not (before or own):
            return [*heading, None]
        if any(isinstance(row, cst.EmptyLine) for row in before):  # a paragraph of its own
            gap = [cst.EmptyLine(indent=False)] if is_set_apart(self._tree, paragraph) else []
            return [*before, *gap, *heading, *own]
        return [*before, *heading, *own] if is_first else [*heading, *before, *own]
