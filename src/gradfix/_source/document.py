"""A script or notebook as Python text, and the way back to its bytes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gradfix._source.span import Splice


class UnreadableError(Exception):
    """Why a file cannot be analysed, worded for the user."""


class Position(NamedTuple):
    """A place as the user counts it: from 1, in characters, within the cell of a notebook."""

    line: int
    column: int
    cell: int | None
    excerpt: str


@dataclass(frozen=True)
class Document:
    path: Path
    data: bytes
    text: str  # what `ast` parses; line ends as in the file

    @classmethod
    def from_bytes(cls, path: Path, data: bytes) -> Document:
        return cls(path, data, data.decode("utf-8-sig", "replace"))

    def parse(self) -> ast.Module:
        try:
            return ast.parse(self.text)
        except SyntaxError as error:
            raise UnreadableError(str(error)) from error

    def position(self, line: int, column: int) -> Position:
        """Translate a place from `ast`'s way of counting."""
        return Position(line, column + 1, None, self.text.split("\n")[line - 1])

    def spliced(self, splices: Sequence[Splice]) -> Document:
        """The document after these disjoint changes; no other byte differs."""
        text = self.text
        for splice in sorted(splices, reverse=True):
            text = text[: splice.start] + splice.text + text[splice.end :]
        return Document(self.path, text.encode(), text)
