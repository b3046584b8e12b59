"""The expressions through which a tensor passes on its way into an operation."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace, is_network_frame
from gradfix._diagnosis.kinds import is_one_tensor
from gradfix._interp.records import Frame
from gradfix._interp.values import (
    Choice,
    Const,
    Kind,
    Seq,
    Table,
    Term,
    Value,
    terms_in,
)
from gradfix._source.span import Span

if TYPE_CHECKING:
    from gradfix._interp.records import Operand

Nesting = tuple[Literal["list", "tuple", "dict"], ...]
_MADE_BY_EXPRESSION = (Kind.CALL, Kind.METHOD, Kind.OPERATOR, Kind.ITEM)


class Way(Enum):
    INTO_NETWORK = auto()  # an argument of a network
    INTO_HELPER = auto()  # an argument of one of the project's functions
    INTO_OPERATION = auto()
    OUT_OF_MAKER = auto()  # the expression that made it


@dataclass(slots=True, eq=False, repr=False)
class Port:
    node: ast.expr
    frame: Frame  # in which the expression stands
    value: Value
    way: Way
    start: int  # the stretch of time in which what passes here is used
    end: int

    @property
    def span(self) -> Span:
        return Span.of(self.frame.file.path, self.node)


def _holds(value: Value | None, term: Term) -> bool:
    return value is term or any(inner is term for inner in terms_in(value))


def _leaves(operands: Sequence[Operand]) -> Iterator[Operand]:
    """The operands, with `[a, b]` taken apart."""
    for node, value in operands:
        if isinstance(node, ast.List | ast.Tuple) and isinstance(value, Seq):
            yield from _leaves(value.operands)
        elif not isinstance(getattr(node, "ctx", None), ast.Store):
            yield node, value


def _into_operation(term: Term, way: Way) -> Iterator[Port]:
    for node, value in _leaves(term.operands):
        yield Port(node, term.frame, value, way, term.time, term.time)


def _into_frame(frame: Frame) -> Iterator[Port]:
    way = Way.INTO_NETWORK if is_network_frame(frame) else Way.INTO_HELPER
    if frame.call is not None and frame.parent is not None:
        for node, value in _leaves(frame.call.operands):
            yield Port(node, frame.parent, value, way, frame.start, frame.end)


def _out_of(node: ast.AST, frame: Frame | None, value: Value | None, time: int) -> Iterator[Port]:
    is_target = isinstance(getattr(node, "ctx", None), ast.Store)
    if isinstance(node, ast.expr) and frame is not None and value is not None and not is_target:
        yield Port(node, frame, value, Way.OUT_OF_MAKER, time, 1 << 60)


def _out_of_frame(frame: Frame) -> Iterator[Port]:
    if frame.call is not None and frame.parent is not None and frame.parent.callee is None:
        yield from _out_of(frame.call.node, frame.parent, frame.result, frame.end)


def uses(consumer: Node, tensor: Term) -> list[Port]:
    """Where the tensor is handed on towards the consumer, outermost first."""
    term = consumer.term
    way = Way.INTO_NETWORK if any(w.is_network for _, w in consumer.layers) else Way.INTO_OPERATION
    ports = list(_into_operation(term, way if not consumer.may_keep else Way.INTO_HELPER))
    for frame in term.frame.stack():
        if frame.start < tensor.time:
            break
        ports += _into_frame(frame)
    return [port for port in reversed(ports) if _holds(port.value, tensor)]


def makers(trace: Trace, consumer: Node, tensor: Term) -> list[Port]:
    """The expressions whose value the tensor is, latest first."""
    ports: list[Port] = []
    if tensor.kind in _MADE_BY_EXPRESSION and tensor.frame.callee is None:
        ports += _out_of(tensor.node, tensor.frame, tensor, tensor.time)
    for frame in tensor.frame.stack():
        if frame.end > consumer.term.time:
            break
        if _holds(frame.result, tensor):
            ports += _out_of_frame(frame)
            caller = frame.caller
            taken = getattr(caller.node, "value", None) if caller else None
            is_bound = caller is not None and any(b.value is tensor for b in caller.writes)
            if is_bound and isinstance(taken, ast.Subscript):  # as in `x = features(y)[-1]`
                ports += _out_of(taken, frame.parent, tensor, frame.end)
    return ports[::-1]


def passages(trace: Trace, port: Port) -> list[Port]:
    """Every time that the program evaluates this expression."""
    return trace.once(_by_expression, port.way is Way.OUT_OF_MAKER).get(port.node, [port])


def results_of(trace: Trace, expression: ast.expr) -> list[Port]:
    """What this call or operation gave, every time."""
    return trace.once(_by_expression, True).get(expression, [])


def _by_expression(trace: Trace, made: bool) -> dict[ast.expr, list[Port]]:
    index: dict[ast.expr, list[Port]] = {}
    for passage in _all_ports(trace, made=made):
        index.setdefault(passage.node, []).append(passage)
    return index


def _all_ports(trace: Trace, *, made: bool) -> Iterator[Port]:
    for frame in trace.frames:
        yield from _out_of_frame(frame) if made else _into_frame(frame)
    for term in trace.log:
        if not made and term.operands:
            yield from _into_operation(term, Way.INTO_OPERATION)
        elif made and term.kind in _MADE_BY_EXPRESSION and term.frame.callee is None:
            yield from _out_of(term.node, term.frame, term, term.time)


def nesting_of(trace: Trace, value: Value) -> Nesting | None:
    """The containers round the tensors in this value; None if it is not tensors throughout."""
    if isinstance(value, Term):
        tensor = trace.tensor(value)
        if tensor.is_number or tensor.distribution or value.origin in trace.roles.networks:
            return None
        if tensor.is_sequence:
            return None if tensor.form and tensor.form.fields else ("tuple",)
        return () if is_one_tensor(trace, value) else None
    inner: list[Value]
    if isinstance(value, Choice):
        outer: Nesting = ()
        inner = [option for _, option in value.options]
    elif isinstance(value, Seq) and not value.names:
        outer, inner = (value.kind,), [entry for _, entry in value.entries]
    elif isinstance(value, Table):
        outer, inner = ("dict",), [binding.value for binding in value.cells.values()]
    else:
        return None
    nestings = {None if isinstance(v, Const) else nesting_of(trace, v) for v in inner}
    only = nestings.pop() if len(nestings) == 1 else None
    return None if only is None else (*outer, *only)


def is_inside_network(port: Port, backward: Term) -> bool:
    return any(is_network_frame(f) and not f.spans(backward.time) for f in port.frame.stack())
