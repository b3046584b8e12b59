"""The expressions by which tensors get into an entry of a container, however deep they lie."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.evaluations import calls_made_by, items_of, returns_of, values_of
from gradfix._diagnosis.kinds import is_listing, is_surely_tensor
from gradfix._interp.records import Execution
from gradfix._interp.values import Table, Term, Value, options_of, terms_in
from gradfix._source.span import Span

_DEPTH = 8


class Part(NamedTuple):
    expression: ast.expr
    statement: Execution
    tensors: Sequence[Term]
    nesting: ports.Nesting = ()
    key: str | None = None  # it is a dict, and the tensor lies under this key

    @property
    def span(self) -> Span:
        return Span.of(self.statement.frame.file.path, self.expression)

    @property
    def text(self) -> str:
        return self.statement.frame.file.text_of(self.expression)


def parts_of(
    trace: Trace, expression: ast.expr, statement: Execution, depth: int = _DEPTH
) -> Iterator[Part]:
    """A container that is made elsewhere is followed to where it is written out."""
    if not depth or is_listing(expression):
        return
    values = [o for v in values_of(trace, expression, statement) for _, o in options_of(v)]
    if not values:
        for item in _displayed(expression):
            yield from parts_of(trace, item, statement, depth - 1)
    elif all(isinstance(value, Term) for value in values):
        yield Part(expression, statement, [t for value in values for t in terms_in(value)])
    elif len(values) == 1:
        yield from _inside(trace, expression, values[0], statement, depth - 1)


def _displayed(expression: ast.expr) -> list[ast.expr]:
    if isinstance(expression, ast.Dict):
        return [item for key, item in zip(expression.keys, expression.values, strict=True) if key]
    return expression.elts if isinstance(expression, ast.Tuple | ast.List) else []


def _inside(
    trace: Trace, expression: ast.expr, value: Value, statement: Execution, depth: int
) -> Iterator[Part]:
    if items := list(items_of(expression, value)):
        for item, _ in items:
            yield from parts_of(trace, item, statement, depth)
        return
    if isinstance(value, Table):
        if not _is_finished(value, statement):
            return
        has_only_graphs = all(any(trace.nodes_in(cell.value)) for cell in value.cells.values())
        if (
            _can_be_copied(value)
            and has_only_graphs
            and ports.nesting_of(trace, value) == ("dict",)
        ):
            yield Part(expression, statement, terms_in(value), ("dict",))
            return
        if _can_be_copied(value) and isinstance(expression, ast.Name):
            for key, cell in value.cells.items():
                name = getattr(value.keys[key], "value", None)
                if isinstance(name, str) and isinstance(cell.value, Term):
                    yield Part(expression, statement, [cell.value], key=name)
            return
    for source, maker in _sources(trace, expression, statement):
        yield from parts_of(trace, source, maker, depth)
    for cell in value.cells.values() if isinstance(value, Table) else ():
        if isinstance(node := cell.by.node, ast.Assign) and node.targets == [cell.target]:
            yield from parts_of(trace, node.value, cell.by, depth)


def _sources(
    trace: Trace, expression: ast.expr, statement: Execution
) -> Iterator[tuple[ast.expr, Execution]]:
    """The assignment or the `return` from which it has its value."""
    for read, binding in statement.reads:
        node = binding.by.node
        if read is expression and isinstance(node, ast.Assign) and node.targets == [binding.target]:
            yield node.value, binding.by
    for frame in calls_made_by(trace, statement):
        if frame.call is not None and frame.call.node is expression:
            for ending in returns_of(trace, frame):
                if isinstance(ending.node, ast.Return) and ending.node.value is not None:
                    yield ending.node.value, ending


def _is_finished(entry: Table, statement: Execution) -> bool:
    """A copy would miss what is put in the dict, or taken out, after it is collected."""
    trip = statement.trip
    return (trip is None or entry.born >= trip.start) and all(
        cell.time <= statement.end and cell.guard and cell.previous is None
        for cell in entry.cells.values()
    )


def _can_be_copied(entry: Table) -> bool:
    return entry.is_exact and not entry.factory


def at_callers(trace: Trace, part: Part) -> Part | None:
    """Where its tensor is handed to the helper that collects it, which others may give numbers."""
    found = None
    for frame in part.statement.frame.stack():
        if frame.call is None or frame.caller is None or len(part.tensors) != 1:
            break
        if frame.start < part.tensors[0].time or any(
            frame.spans(b.term.time) for b in trace.backwards
        ):
            break
        given = (p for node, _ in frame.call.operands for p in parts_of(trace, node, frame.caller))
        fitting = (p for p in given if part.tensors[0] in p.tensors and is_detachable(trace, p))
        found = next(fitting, found)
    return found


def is_detachable(trace: Trace, part: Part) -> bool:
    """Whether the expression is of the same make every time that its statement runs."""
    return trace.once(
        _is_always_alike, part.expression, part.statement.node, part.nesting, part.key
    )


def _is_always_alike(
    trace: Trace, expression: ast.expr, statement: ast.stmt, nesting: ports.Nesting, key: str | None
) -> bool:
    for run in st.every_run_of(trace, statement):
        parts = [p for p in parts_of(trace, expression, run) if p.key == key]
        if [(p.expression, p.nesting) for p in parts] != [(expression, nesting)]:
            return False
        tensors = parts[0].tensors
        if not all(
            ports.nesting_of(trace, t) == () and is_surely_tensor(trace, t) for t in tensors
        ):
            return False
    return True
