"""The graphs that a function leaves to its unseen callers, in fields, globals and closures."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace
from gradfix._interp.functions import receiver_of
from gradfix._interp.records import Binding
from gradfix._interp.values import (
    Choice,
    Class,
    Function,
    Instance,
    Module,
    Scope,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
)


def left_to_callers(trace: Trace) -> set[Node]:
    if not trace.is_open:
        return set()
    scopes = dict.fromkeys(_outermost(frame.scope) for frame in trace.frames)
    waiting = [value for scope in scopes for value in _bound(scope.cells.values())]
    for frame in trace.frames:
        if frame.parent is not None and frame.parent.parent is None:  # called from outside
            waiting += filter(None, (receiver_of(frame), frame.result))
    seen: set[Value] = set()
    while waiting:
        if (value := waiting.pop()) not in seen:
            seen.add(value)
            waiting += _contents(value)
    terms = (value for value in seen if isinstance(value, Term))
    return set(trace.behind_nodes(node for term in terms for node in trace.nodes_in(term)))


def _outermost(scope: Scope) -> Scope:
    return scope if scope.parent is None else _outermost(scope.parent)


def _bound(cells: Iterable[Binding]) -> Iterator[Value]:
    return (binding.value for cell in cells for binding in bindings_of(cell))


def _contents(value: Value) -> Iterator[Value]:
    if isinstance(value, Seq | Choice):
        yield from (v for _, v in (value.entries if isinstance(value, Seq) else value.options))
    elif isinstance(value, Table | Instance):
        yield from _bound(value.cells.values())
    elif isinstance(value, Class | Module | Function) and value.scope is not None:
        yield from _bound(value.scope.cells.values())
    if isinstance(value, Instance) and value.contents is not None:
        yield value.contents
