"""Which `ast` nodes an edit is about."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gradfix._rewrite import snippets
from gradfix._rewrite.edits import (
    AssignmentToCall,
    Detach,
    DropArgument,
    Edit,
    Enclose,
    OutOfPlace,
    Relocate,
    Remove,
    Replace,
    SetKeyword,
    StatementEdit,
    Unwrap,
)
from gradfix._rewrite.errors import RewriteError, entangled
from gradfix._rewrite.source import Node, Source
from gradfix._source.span import Span


def spans_of(edits: Iterable[Edit]) -> Iterator[Span]:
    for edit in edits:
        yield edit.at
        match edit:
            case Unwrap(keep=span) | DropArgument(value=span) | Enclose(last=span):
                yield span
            case Relocate():
                for carried in edit.statements:
                    yield from (carried.statement, carried.under or carried.statement)
                    yield from spans_of(carried.edits)


def whole_statements(source: Source, edits: Iterable[Edit]) -> set[ast.stmt]:
    """Those that go, or may change their indentation, with all of their bodies."""
    whole: set[ast.stmt] = set()
    for edit in edits:
        match edit:
            case Remove():
                whole.add(sibling(source, edit.at))
            case Relocate():
                whole.update(sibling(source, carried.statement) for carried in edit.statements)
            case Enclose():
                block, first = source.place(sibling(source, edit.at))
                other, last = source.place(sibling(source, edit.last))
                if other is not block or last < first:
                    lines = f"lines {edit.at.line} and {edit.last.line}"
                    raise RewriteError(f"the statements on {lines} are not siblings in order")
                whole.update(block[first : last + 1])
    return whole


def sibling(source: Source, span: Span) -> ast.stmt:
    """A statement that stands in a block, as an `elif` does only to `ast`."""
    statement = source.statement(span)
    if source.is_elif(statement):
        raise entangled(span.line)
    return statement


def target(source: Source, edit: Edit) -> tuple[Node, Edit]:
    """The node that an edit changes, and the edit as it applies to that node."""
    if isinstance(edit, StatementEdit | OutOfPlace | AssignmentToCall) or (
        isinstance(edit, Replace) and _replaces_statement(source, edit)
    ):
        return sibling(source, edit.at), edit
    node = source.expression(edit.at)
    if isinstance(edit, Detach):
        if isinstance(node, ast.Starred):
            node = node.value
        edit = replace(edit, at=Span.of(edit.at.path, node))
        if isinstance(source.parents[node], ast.Starred) and edit.nesting[:1] != ("dict",):
            # Unpacking forgets the container's type, and a list reads best.
            edit = replace(edit, nesting=("list", *edit.nesting[1:]))
    if isinstance(edit, SetKeyword) and isinstance(node, ast.Call):
        for keyword in node.keywords:
            if keyword.arg == edit.name:
                return keyword.value, Replace(Span.of(edit.at.path, keyword.value), edit.code)
    return node, edit


def _replaces_statement(source: Source, edit: Replace) -> bool:
    if source.find(edit.at, statement=True) is None:
        return False
    is_expression = source.find(edit.at, statement=False) is not None
    return not (is_expression and (snippets.shape(edit.code.strip()) or "").startswith("Expr("))
