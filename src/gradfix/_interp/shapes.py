"""What stays the same about a value from one trip of a loop to the next."""

from __future__ import annotations

from collections.abc import Hashable

from gradfix._interp.values import (
    Bound,
    Choice,
    Const,
    Count,
    Function,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
)


def shape(value: Value, depth: int = 3) -> Hashable:
    if isinstance(value, Term):
        return value.node if value.trip else value.origin
    if isinstance(value, Const):
        return repr(value.value)
    if isinstance(value, Count):
        return repr(value.witness) if value.is_exact else Count
    if isinstance(value, Function):
        return value.node, value.scope
    if isinstance(value, Bound):
        parts = [value.function, *value.args, *value.kwargs.values()]
    elif isinstance(value, Seq | Choice):
        parts = [part for _, part in (value.entries if isinstance(value, Seq) else value.options)]
    elif isinstance(value, Table):
        parts = [binding.value for cell in value.cells.values() for binding in bindings_of(cell)]
    else:
        return value
    return frozenset(shape(part, depth - 1) for part in parts) if depth else value
