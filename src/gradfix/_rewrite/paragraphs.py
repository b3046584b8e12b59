"""A block as statements, each with the comments that belong to it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import libcst as cst

from gradfix._rewrite.ledger import Ledger

Block = cst.Module | cst.IndentedBlock
Row = cst.BaseStatement | cst.EmptyLine  # a statement here has no `leading_lines`

# Comments that speak of the file, or of all that follows, and not of the next statement.
_DIRECTIVE = re.compile(
    r"""
    \#!
    | \#.*(?:-\*-|\b(?:en)?coding[:=]|\bcopyright\b|\blicen[cs]e|\bSPDX-)
    | \#\s*(?:%%|In\s*\[|<codecell>|///|(?:end)?region\b)
    | \#\s*(?:fmt|yapf|isort|ruff|flake8|pylint|mypy|pyright|type|vim?):
    """,
    re.VERBOSE | re.IGNORECASE,
)


@dataclass
class Paragraph:
    loose: list[cst.EmptyLine]  # lines above that belong to no statement
    heading: list[cst.EmptyLine]  # comments directly above
    statement: cst.BaseStatement
    hanging: list[cst.EmptyLine]  # comments directly below, indented further


def paragraphs(ledger: Ledger, block: Block) -> tuple[list[Paragraph], list[cst.EmptyLine]]:
    """Those of a block, and the lines that are left below the last."""
    found: list[Paragraph] = []

    def unclaimed(lines: Sequence[cst.EmptyLine]) -> list[cst.EmptyLine]:
        if not found:
            return [*(block.header if isinstance(block, cst.Module) else ()), *lines]
        found[-1].hanging = list(takewhile(lambda line: _is_remark(line, deeper=True), lines))
        return list(lines[len(found[-1].hanging) :])

    for statement in block.body:
        loose = unclaimed(statement.leading_lines)  # type: ignore[attr-defined]
        heading = list(takewhile(lambda line: _is_remark(line, deeper=False), reversed(loose)))
        del loose[len(loose) - len(heading) :]
        found.append(Paragraph(loose, heading[::-1], without_lines(ledger, statement), []))
    return found, unclaimed(block.footer)


def _is_remark(line: cst.EmptyLine, *, deeper: bool) -> bool:
    if line.comment is None or _DIRECTIVE.match(line.comment.value):
        return False
    return line.indent and bool(line.whitespace.value) == deeper


def without_lines(ledger: Ledger, statement: cst.CSTNodeT) -> cst.CSTNodeT:
    if not getattr(statement, "leading_lines", ()):
        return statement
    return ledger.changed(statement, leading_lines=())


def with_rows(ledger: Ledger, block: cst.CSTNodeT, rows: Iterable[Row]) -> cst.CSTNodeT:
    """The block with these rows as its content."""
    body: list[cst.BaseStatement] = []
    lines: list[cst.EmptyLine] = []
    for row in rows:
        if isinstance(row, cst.EmptyLine):
            lines.append(row)
        else:
            body.append(ledger.changed(row, leading_lines=lines))
            lines = []
    header = {"header": ()} if isinstance(block, cst.Module) else {}
    return ledger.changed(block, body=body, footer=lines, **header)
