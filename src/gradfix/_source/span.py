"""Stretches of source text."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import NamedTuple


class Span(NamedTuple):
    """Where a node stands, counted as `ast` does: lines from 1, columns in UTF-8 bytes from 0."""

    path: Path
    line: int
    column: int
    end_line: int
    end_column: int

    @classmethod
    def of(cls, path: Path, node: ast.expr | ast.stmt | ast.keyword) -> Span:
        return cls(
            path, node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0
        )

    def contains(self, other: Span) -> bool:
        return self.path == other.path and self[1:3] <= other[1:3] and other[3:] <= self[3:]


class Splice(NamedTuple):
    """Replace `text[start:end]` of a document."""

    start: int
    end: int
    text: str
