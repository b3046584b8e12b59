"""Statements are moved or copied to the side of another."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby

import libcst as cst

from gradfix._rewrite.codemods.base import (
    PlaceCodemod,
    beside,
)
from gradfix._rewrite.edits import Carried, Relocate
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.indentation import Reindent
from gradfix._rewrite.ledger import Mark, Tracking
from gradfix._rewrite.paragraphs import Row, with_rows, without_lines
from gradfix._rewrite.spacing import is_set_apart
from gradfix._rewrite.tree import Statement
from gradfix._source.span import Span


class RelocateCodemod(PlaceCodemod[Relocate]):
    def leave_statement(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        indent = self.tree.source.indent(self.line)
        rows: list[Row] = []
        for under, group in groupby(self.edit.statements, lambda carried: carried.under):
            if under is None:
                rows += [row for each in group for row in self._carried(each, indent, gap=True)]
            else:
                rows.append(self._under(under, list(group), indent))
        mark = Mark(self.anchor, moves=True)
        return beside(node, self.edit.side, [self.ledger.marked(row, mark) for row in rows])

    def _statement(self, span: Span) -> Statement:
        return self.tree.statement(self.tree.source.statement(span))

    def _under(self, span: Span, group: list[Carried], indent: str) -> cst.With:
        """A copy of the header of a `with` statement, over these statements."""
        source, old = self.tree.source, self._statement(span)
        if not isinstance(old, cst.With):
            raise RewriteError(f"the code on line {span.line} is not a `with` statement")
        step = source.indent_step(source.statement(span))
        rows = [row for each in group for row in self._carried(each, indent + step, gap=False)]
        header = self.ledger.changed(old, body=cst.IndentedBlock([]), leading_lines=())
        header = _Uncomment(self.ledger).applied_to(header)
        header = Reindent(self.ledger, source.indent(span.line), indent).applied_to(header)
        body = with_rows(self.ledger, cst.IndentedBlock([], indent=step), rows)
        return self.ledger.changed(header, body=body)

    def _carried(self, carried: Carried, indent: str, *, gap: bool) -> Iterator[Row]:
        old = self._statement(carried.statement)
        if carried.copy:
            copy = self._alone(self.host.copied(old, carried.edits))
            rows: list[Row] = [_Uncomment(self.ledger).applied_to(copy)]
        else:
            rows = self._moved(old, gap=gap)
        own = self.tree.source.indent(carried.statement.line)
        return map(Reindent(self.ledger, own, indent).applied_to, rows)

    def _moved(self, old: Statement, *, gap: bool) -> list[Row]:
        new, parent = self.host.edited(old), self.tree.parents[old]
        if isinstance(parent, cst.SimpleStatementLine) and len(parent.body) == 1:
            paragraph = self.host.paragraph(parent)
            line: Row = self.ledger.changed(parent, body=[new], leading_lines=())
        elif isinstance(old, cst.BaseCompoundStatement):
            paragraph, line = self.host.paragraph(old), self._alone(new)
        else:  # the comments of a shared line stay with it
            return [self._alone(new)]
        rows = [*paragraph.heading, line, *paragraph.hanging]
        if gap and is_set_apart(self.tree, paragraph):
            rows.insert(0, cst.EmptyLine(indent=False))
        return rows

    def _alone(self, statement: Statement) -> cst.BaseStatement:
        if isinstance(statement, cst.BaseCompoundStatement):
            return without_lines(self.ledger, statement)
        bare = self.ledger.changed(statement, semicolon=cst.MaybeSentinel.DEFAULT)
        return cst.SimpleStatementLine([bare])


class _Uncomment(Tracking):
    def leave_TrailingWhitespace(
        self, original_node: cst.TrailingWhitespace, updated_node: cst.TrailingWhitespace
    ) -> cst.TrailingWhitespace:
        if updated_node.comment is None:
            return updated_node
        return cst.TrailingWhitespace(newline=updated_node.newline)

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine | cst.RemovalSentinel:
        return cst.RemoveFromParent() if updated_node.comment else updated_node
