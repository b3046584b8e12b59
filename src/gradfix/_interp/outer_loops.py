"""Tells when a second trip of an outer loop would show nothing that the first has not."""

from __future__ import annotations

import ast
from bisect import bisect_right

from gradfix._interp import syntax
from gradfix._interp.machine import Machine
from gradfix._interp.records import Execution, Loop
from gradfix._interp.values import Count, Term

_CHOOSING = (ast.IfExp, ast.BoolOp, ast.Compare, ast.comprehension, ast.Lambda)


def only_repeats(m: Machine, loop: Loop) -> bool:
    """True for a loop that only holds another, if the index of neither decides anything."""
    inner = loop.latest_inner
    if inner is None or not isinstance(loop.node, ast.For) or loop.node.body != [inner.node]:
        return False
    is_plain = inner.is_busy and not (inner.is_listed or inner.is_periodic or inner.asks_for_last)
    if not is_plain or loop.is_listed or loop.asks_for_last or len(inner.trips) < 2:
        return False
    if not isinstance(inner.node, ast.For) or not _is_same_source(inner.node.iter):
        return False
    indices = [*loop.by.writes, *(b for b in inner.by.writes if isinstance(b.value, Count))]
    return not any(_decides(m, reader) for index in indices for _, reader in index.readers)


def _is_same_source(source: ast.expr) -> bool:
    """As `items` and `enumerate(items)` are, unlike a call that may make new items each time."""
    if isinstance(source, ast.Call) and syntax.last_name(source.func) in ("enumerate", "tqdm"):
        return bool(source.args) and _is_same_source(source.args[0])
    return isinstance(source, ast.Name)


def _decides(m: Machine, reader: Execution) -> bool:
    """Whether this statement may go another way for another index."""
    node = reader.node
    if isinstance(node, ast.If):
        is_seen = all(isinstance(s, ast.Expr) and s in m.statements_run for s in node.body)
        is_watched = not m.watched.isdisjoint(syntax.called_names(node))
        return bool(node.orelse) or not is_seen or is_watched or _calls_project(m, reader)
    if not isinstance(node, (ast.Expr, ast.Assign)) or _chooses(node) or _calls_project(m, reader):
        return True
    return not all(isinstance(binding.value, Term) for binding in reader.writes)


def _calls_project(m: Machine, statement: Execution) -> bool:
    following = bisect_right(m.frames, statement.start, key=lambda frame: frame.start)
    return following < len(m.frames) and m.frames[following].start <= statement.end


@syntax.remembered
def _chooses(statement: ast.stmt) -> bool:
    """By a condition, or by an index that is no constant."""
    return any(
        isinstance(node, _CHOOSING)
        or (
            isinstance(node, ast.Subscript)
            and not isinstance(node.slice, (ast.Constant, ast.Slice))
        )
        for node in syntax.walk(statement)
    )
