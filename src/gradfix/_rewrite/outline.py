"""The text that libcst is given: the touched statements, under the headers that enclose them.

Each run of other statements is one `_`, so the cost follows the edits and not the file.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from gradfix._rewrite.errors import too_deep
from gradfix._rewrite.source import Source

# libcst does not give back every carriage return and form feed, and would indent blank lines.
# A form feed before a statement becomes a line of its own, which edits of the statement leave.
_IRREGULAR = re.compile(
    r"""
      (?<![^\r\n]) [ \t\f]+ (?:\r\n|\r|\n)
    | (?<![^\r\n]) (?<!\\\n) (?<!\\\r) (?<!\\\r\n) [ \t\f]*\f
    | \r\n?
    | (?P<space>\f)
    """,
    re.VERBOSE,
)
_SEMICOLON = re.compile(r"(?:[ \t\f;]|\\(?:\r\n|\r|\n))*")
_MAX_DEPTH = 500  # at some thousands, libcst's parser overflows the C stack and the process dies


class Outline(NamedTuple):
    text: str
    offsets: list[int]  # `text[i]` stands for the source from `offsets[i]` to `offsets[i + 1]`


def outline(source: Source, touched: Iterable[ast.AST], whole: set[ast.stmt]) -> Outline:
    """Shows the statements around `touched`, with their bodies only if they are in `whole`."""
    runs = list(_hidden(source, _shown(source, [*touched, *whole]), whole))
    _check_depth(source.tree, {statement for run in runs for statement in run})
    hidden = sorted((source.start_with_decorators(run[0]), source.end(run[-1])) for run in runs)
    if any(run[-1] is source.tree.body[-1] for run in runs):
        # libcst loses indented comments at the end of a module.
        hidden[-1] = hidden[-1][0], len(source.text.rstrip())
    stand_ins: list[tuple[int, int, str]] = []
    cursor, size = 0, len(source.text)
    for start, end in [*hidden, (size, size)]:
        for match in _IRREGULAR.finditer(source.text, cursor, start):
            stand_ins.append((*match.span(), " " if match["space"] else "\n"))
        stand_ins.append((start, end, "_" if start < end else ""))
        cursor = end
    parts: list[str] = []
    offsets: list[int] = []
    cursor = 0
    for start, end, character in stand_ins:
        parts += [source.text[cursor:start], character]
        offsets += range(cursor, start + 1)
        cursor = end
    return Outline("".join(parts), offsets)


def _shown(source: Source, touched: Iterable[ast.AST]) -> set[ast.stmt]:
    shown: set[ast.stmt] = set()
    lineages = {each for node in touched for each in source.lineage(node)}
    for statement in lineages:
        if isinstance(statement, ast.stmt) and statement not in shown:
            shown.update(_line_mates(source, statement))
    return shown


def _line_mates(source: Source, statement: ast.stmt) -> list[ast.stmt]:
    """The statements that semicolons join to this one, and itself."""
    block, first = source.place(statement)
    last = first

    def joins_next(index: int) -> bool:
        gap = source.end(block[index]), source.start(block[index + 1])
        return _SEMICOLON.fullmatch(source.text, *gap) is not None

    while first and joins_next(first - 1):
        first -= 1
    while last + 1 < len(block) and joins_next(last):
        last += 1
    return block[first : last + 1]


def _hidden(source: Source, shown: set[ast.stmt], whole: set[ast.stmt]) -> Iterator[list[ast.stmt]]:
    pending: list[ast.AST] = [source.tree]
    while pending:
        owner = pending.pop()
        pending += [*getattr(owner, "handlers", ()), *getattr(owner, "cases", ())]
        for name in ("body", "orelse", "finalbody"):
            block: list[ast.stmt] = getattr(owner, name, [])
            for is_shown, group in groupby(block, shown.__contains__):
                run = list(group)
                if is_shown or source.is_elif(run[0]):
                    pending += [statement for statement in run if statement not in whole]
                else:
                    yield run


def _check_depth(tree: ast.Module, hidden: set[ast.stmt]) -> None:
    level: list[ast.AST] = [tree]
    for _ in range(_MAX_DEPTH):
        level = [
            each for node in level for each in ast.iter_child_nodes(node) if each not in hidden
        ]
        if not level:
            return
    raise too_deep()
