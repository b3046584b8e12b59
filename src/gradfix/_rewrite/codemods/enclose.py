"""Sibling statements go under a new `with` statement."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import libcst as cst

from gradfix._rewrite import nodes, snippets
from gradfix._rewrite.codemods.base import (
    Host,
)
from gradfix._rewrite.edits import Enclose
from gradfix._rewrite.errors import RewriteError, conflict
from gradfix._rewrite.indentation import Reindent
from gradfix._rewrite.ledger import Mark
from gradfix._rewrite.paragraphs import Block, Paragraph, Row, paragraphs, with_rows
from gradfix._source.text import LINE_END


class _Flag(NamedTuple):
    edit: Enclose
    opens: bool


class EncloseCodemod(cst.CSTTransformer):
    """Makes all the enclosures of one block in one go, after the block's other edits."""

    def __init__(self, host: Host, edits: Sequence[Enclose]) -> None:
        self._ledger, tree = host.ledger, host.tree
        self._source = source = tree.source
        self._indent = source.indent(edits[0].at.line)
        self._step = source.indent_step(source.statement(edits[0].at))
        self._flags: dict[Mark, _Flag] = {}
        self._marks: dict[cst.CSTNode, list[Mark]] = defaultdict(list)
        # Of those that open together, the longest is the outermost.
        for edit in sorted(edits, key=lambda edit: edit.last, reverse=True):
            for span, opens in (edit.at, True), (edit.last, False):
                mark = self._ledger.require(source.offset(span.line, span.column))
                self._flags[mark] = _Flag(edit, opens)
                self._marks[tree.statement(source.statement(span))].append(mark)

    def flagged(self, original: cst.CSTNode, statement: cst.CSTNode) -> cst.CSTNode:
        """A statement of the block, marked if an enclosure starts or ends there."""
        for mark in self._marks.get(original, ()):
            statement = self._ledger.marked(statement, mark)
        return statement

    def leave_Module(self, original_node: cst.Module, updated_node: cst.Module) -> cst.Module:
        return with_rows(self._ledger, updated_node, self._rows(updated_node))

    def leave_IndentedBlock(
        self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock
    ) -> cst.IndentedBlock:
        return with_rows(self._ledger, updated_node, self._rows(updated_node))

    def leave_SimpleStatementSuite(
        self, original_node: cst.SimpleStatementSuite, updated_node: cst.SimpleStatementSuite
    ) -> cst.IndentedBlock:
        line = cst.SimpleStatementLine(updated_node.body, (), updated_node.trailing_whitespace)
        block = cst.IndentedBlock([self._deeper(line)], indent=self._step)
        return with_rows(self._ledger, block, self._rows(block))

    def _rows(self, block: Block) -> list[Row]:
        found, footer = paragraphs(self._ledger, block)
        edits: list[Enclose] = []  # those that are open, outermost first
        levels: list[list[Row]] = [[]]
        for paragraph in (part for whole in found for part in self._split(whole)):
            levels[-1] += paragraph.loose
            for edit in self._edits(paragraph.statement, opens=True):
                edits.append(edit)
                levels.append([])
            levels[-1] += [*paragraph.heading, paragraph.statement, *paragraph.hanging]
            closing = self._edits(paragraph.statement, opens=False)
            if set(closing) != set(edits[len(edits) - len(closing) :]):  # two overlap
                raise conflict(closing[0].last.line)
            for _ in closing:
                rows = levels.pop()
                levels[-1].append(self._with(edits.pop(), rows))
        return [*levels[0], *footer]

    def _edits(self, statement: cst.CSTNode, *, opens: bool) -> list[Enclose]:
        parts = statement.body if isinstance(statement, cst.SimpleStatementLine) else [statement]
        marks = [mark for part in parts for mark in self._ledger.marks(part)]
        flags = [self._flags[mark] for mark in marks if mark in self._flags]
        return [flag.edit for flag in flags if flag.opens == opens]

    def _split(self, paragraph: Paragraph) -> Iterator[Paragraph]:
        """A line is cut at each semicolon where an enclosure starts or ends."""
        line, start = paragraph.statement, 0
        if not isinstance(line, cst.SimpleStatementLine):
            yield paragraph
            return
        for end, (one, other) in enumerate(pairwise(line.body), 1):
            if self._edits(one, opens=False) or self._edits(other, opens=True):
                last = self._ledger.changed(one, semicolon=cst.MaybeSentinel.DEFAULT)
                part = cst.SimpleStatementLine([*line.body[start : end - 1], last])
                yield Paragraph(paragraph.loose, paragraph.heading, part, [])
                paragraph, start = replace(paragraph, loose=[], heading=[]), end
        rest = cst.SimpleStatementLine(line.body[start:], (), line.trailing_whitespace)
        yield replace(paragraph, statement=rest) if start else paragraph

    def _with(self, edit: Enclose, rows: list[Row]) -> cst.With:
        header = snippets.statement(f"with {edit.header.strip()}: pass")
        if LINE_END.search(edit.header.strip()) or nodes.has_comment(header):
            raise RewriteError(f"`{edit.header}` is not one line of code")
        block = cst.IndentedBlock([], indent=self._step)
        body = with_rows(self._ledger, block, map(self._deeper, rows))
        statement = cst.ensure_type(header, cst.With).with_changes(body=body)
        return self._ledger.marked(statement, Mark(self._source.offset(*edit.at[1:3])))

    def _deeper(self, row: cst.CSTNodeT) -> cst.CSTNodeT:
        return Reindent(self._ledger, self._indent, self._indent + self._step).applied_to(row)
