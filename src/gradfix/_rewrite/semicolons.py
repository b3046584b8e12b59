"""Statements that share a line with others, or with the header of their block."""

from __future__ import annotations

import ast
from collections.abc import Container

from gradfix._rewrite import layout
from gradfix._rewrite.pieces import Patch
from gradfix._rewrite.source import Source


def shares_line(source: Source, statement: ast.stmt) -> bool:
    return not (layout.begins_line(source, statement) and layout.ends_line(source, statement))


def is_simple(statement: ast.stmt) -> bool:
    return not hasattr(statement, "body") and not isinstance(statement, ast.Match)


def line_mates(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The statements that semicolons join to this one, and itself."""
    block, first = source.place(statement)
    last = first
    while first and _are_joined(source, block[first - 1], block[first]):
        first -= 1
    while last + 1 < len(block) and _are_joined(source, block[last], block[last + 1]):
        last += 1
    return block[first : last + 1]


def _are_joined(source: Source, one: ast.stmt, other: ast.stmt) -> bool:
    return source.code[source.end(one) : source.start(other)].strip(" \t") == ";"


def taken_out(source: Source, statement: ast.stmt, leaving: Container[ast.stmt]) -> Patch | None:
    """The statement goes with one semicolon. None if nothing stays on its line."""
    mates = line_mates(source, statement)
    index = mates.index(statement)
    if any(mate not in leaving for mate in mates[index + 1 :]):
        return Patch(source.start(statement), source.start(mates[index + 1]))
    if any(mate not in leaving for mate in mates[:index]):
        return Patch(source.end(mates[index - 1]), source.end(statement))
    return None
