"""What the expressions of one statement gave when it ran, as far as the record shows it."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import ports, records
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.records import Call, Execution, Frame
from gradfix._interp.values import Const, Instance, Seq, Table, Term, Value

if TYPE_CHECKING:
    from gradfix._interp.records import Operand


def values_of(trace: Trace, expression: ast.expr, statement: Execution) -> Sequence[Value]:
    """All that it may have been. Nothing, if that is not known."""
    if given := trace.once(_given, statement).get(expression):
        return given
    if isinstance(expression, ast.Name | ast.Attribute):
        return _read(expression, statement)
    results = [
        port.value
        for port in ports.results_of(trace, expression)
        if port.frame is statement.frame and statement.spans(port.start)
    ]
    # An operation on a value that is sometimes a plain number is logged only for the other times.
    is_partial = any(
        isinstance(value, Term) and value.node is expression and value.guard != statement.guard
        for value in results
    )
    return () if is_partial else results


def calls_made_by(trace: Trace, statement: Execution) -> Sequence[Frame]:
    return trace.once(_frames_by_caller).get(statement, ())


def items_of(display: ast.expr, value: Value) -> Iterator[Operand]:
    """The parts of `[a, b]`, `{"k": v}`, `dict(k=v)` or `Record(a, k=v)`, which gave this value."""
    if isinstance(value, Seq) and isinstance(display, ast.Tuple | ast.List):
        yield from ((part, inner) for part, inner in value.operands if part in display.elts)
    elif isinstance(value, Table):
        for key, part in _keyed(display):
            cell = value.cells.get(("constant", key))
            if cell is not None and cell.target is None and cell.previous is None:
                yield part, cell.value
    elif (
        isinstance(value, Instance)
        and isinstance(display, ast.Call)
        and value.shadow.node is display
    ):
        for name, part in _fields(display, value):
            cell = value.cells.get(name)
            if cell is not None and cell.target is None:
                yield part, cell.value


def _keyed(display: ast.expr) -> list[tuple[object, ast.expr]]:
    if isinstance(display, ast.Dict):
        pairs = zip(display.keys, display.values, strict=True)
        return [(key.value, part) for key, part in pairs if isinstance(key, ast.Constant)]
    if isinstance(display, ast.Call) and syntax.last_name(display.func) in ("dict", "OrderedDict"):
        return [(keyword.arg, keyword.value) for keyword in display.keywords if keyword.arg]
    return []


def _fields(call: ast.Call, record: Instance) -> list[tuple[str, ast.expr]]:
    if not records.is_plain(record.cls) or any(
        isinstance(argument, ast.Starred) for argument in call.args
    ):
        return []
    named = [(keyword.arg, keyword.value) for keyword in call.keywords if keyword.arg]
    return [*zip(record.cls.record_fields or (), call.args, strict=False), *named]


def _read(path: ast.Name | ast.Attribute, statement: Execution) -> list[Value]:
    frame = statement.frame
    if isinstance(path, ast.Name) and frame.function is not None:
        parameters = (getattr(node, "arg", None) for node in ast.walk(frame.function.node.args))
        if path.id in parameters:  # the reads of what a caller gave are not on record
            cell = frame.scope.cells.get(path.id)
            return [cell.value] if cell is not None and cell.target is None else []
    return [binding.value for node, binding in statement.reads if node is path]


def _given(trace: Trace, statement: Execution) -> dict[ast.expr, list[Value]]:
    found: dict[ast.expr, list[Value]] = {}
    waiting = list(_operands(trace, statement))
    while waiting:
        expression, value = waiting.pop()
        if value not in found.setdefault(expression, []):
            found[expression].append(value)
            waiting += items_of(expression, value)
    return found


def _operands(trace: Trace, statement: Execution) -> Iterator[Operand]:
    node = statement.node
    if isinstance(node, ast.Return) and node.value is not None:
        result = statement.frame.result
        if result is not None and not isinstance(result, Const) and _returns_once(trace, statement):
            yield node.value, result
    elif isinstance(node, ast.Assign):
        yield from ((node.value, b.value) for b in statement.writes if b.target in node.targets)
    for call in trace.once(_appends_by_statement).get(statement, ()):
        yield from call.operands
    for frame in calls_made_by(trace, statement):
        yield from frame.call.operands if frame.call else ()
    for term in st.terms_of(trace, statement):
        yield from term.operands if term.by is statement and term.guard == statement.guard else ()


def _returns_once(trace: Trace, statement: Execution) -> bool:
    return returns_of(trace, statement.frame) == [statement]


def returns_of(trace: Trace, frame: Frame) -> list[Execution]:
    ran = st.during(trace, frame.start, frame.end)
    return [e for e in ran if e.frame is frame and isinstance(e.node, ast.Return)]


def _frames_by_caller(trace: Trace) -> dict[Execution | None, list[Frame]]:
    index: dict[Execution | None, list[Frame]] = {}
    for frame in trace.frames:
        index.setdefault(frame.caller, []).append(frame)
    return index


def _appends_by_statement(trace: Trace) -> dict[Execution, list[Call]]:
    index: dict[Execution, list[Call]] = {}
    for _, call, statement in trace.appends:
        index.setdefault(statement, []).append(call)
    return index
