"""Finds totals and lists that collect a graph on every trip, and only to be reported."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.graph import Edge, Node
from gradfix._autograd.trace import Trace, is_network_frame
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.kinds import is_listing, is_surely_tensor
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Kind, Seq, Table, Term, Value, terms_in
from gradfix._source.span import Span
from gradfix._torch import operations
from gradfix._torch.terms import operation_name


class Hoard(NamedTuple):
    statement: Span
    what: str
    collected: tuple[tuple[Span, ports.Nesting], ...]  # the expressions that bring the graphs
    value: Term


def hoards(trace: Trace) -> Iterator[Hoard]:
    seen: set[object] = set()
    for node in trace.nodes:
        if node.term.name != "add" or node in trace.reached:
            continue
        key = tuple(execution.node for execution in node.term.by.stack())
        is_new = key not in seen
        grows = is_new and _continues_itself(trace, node) and not _is_within_one_update(trace, node)
        if grows and (hoard := _total(trace, node)):
            seen.add(key)
            yield hoard
    for items, call, statement in trace.appends:
        trips = [
            t for t in (statement.trip.stack() if statement.trip else ()) if t.start > items.born
        ]
        value = call.args[0]
        if (
            statement.node in seen
            or not any(trip.number for trip in trips)
            or len(call.operands) != 2
            or is_listing(call.operands[1][0])
        ):
            continue
        is_unused = trace.reached.isdisjoint(trace.nodes_in(value))
        if is_unused and _is_forgotten(call.operands[0][0], statement):
            continue
        is_training = any(trips[-1].spans(backward.term.time) for backward in trace.backwards)
        parts = [
            (expression, nesting, tensors[0])
            for expression, nesting, tensors in _parts(trace, call.operands[1][0], value, statement)
            if all(_is_spent(trace, t, statement, is_training=is_training) for t in tensors)
        ]
        entries = ((c.args[0], e) for _, c, e in trace.appends if e.node is statement.node)
        if parts and all(_is_finished(v, e) for v, e in entries if isinstance(v, Table)):
            seen.add(statement.node)
            file, (first, _, tensor) = statement.frame.file, parts[0]
            collected = tuple((Span.of(file.path, part), nesting) for part, nesting, _ in parts)
            yield Hoard(st.span_at(statement), file.text_of(first), collected, tensor)


def _parts(
    trace: Trace, expression: ast.expr, value: Value, statement: Execution
) -> Iterator[tuple[ast.expr, ports.Nesting, Sequence[Term]]]:
    """What can be detached by itself in an entry: a tensor, or a finished dict of tensors."""
    if isinstance(value, Term):
        yield expression, (), [value]
    elif isinstance(value, Seq) and isinstance(expression, ast.Tuple | ast.List):
        for part, inner in value.operands:
            yield from _parts(trace, part, inner, statement) if part in expression.elts else ()
    elif isinstance(value, Table) and _is_finished(value, statement):
        if isinstance(expression, ast.Dict):
            for key, part in zip(expression.keys, expression.values, strict=True):
                if isinstance(key, ast.Constant) and (
                    cell := value.cells.get(("constant", key.value))
                ):
                    yield from _parts(trace, part, cell.value, statement)
        elif value.is_exact and not value.factory and ports.nesting_of(trace, value) == ("dict",):
            yield expression, ("dict",), terms_in(value)


def _is_finished(entry: Table, statement: Execution) -> bool:
    """A copy would miss what is put in the dict, or taken out, after it is collected."""
    is_new = statement.trip is not None and entry.born >= statement.trip.start
    return is_new and all(
        cell.time <= statement.end and cell.guard and cell.previous is None
        for cell in entry.cells.values()
    )


def _is_forgotten(items: ast.expr, statement: Execution) -> bool:
    """A local list that nothing reads is no log: more likely it is missing from the loss."""
    frame = statement.frame
    if frame.function is None or not isinstance(items, ast.Name):
        return False
    binding = frame.scope.cells.get(items.id)
    reads = [
        node
        for node in syntax.walk(frame.function.node)
        if isinstance(node, ast.Name) and node.id == items.id and isinstance(node.ctx, ast.Load)
    ]
    return binding is not None and binding.target is not None and len(reads) == 1


def _is_within_one_update(trace: Trace, node: Node) -> bool:
    """As a sum over the terms of a loss, each with a backward of its own: it cannot grow far."""
    trip = node.term.trip
    return (
        trip is not None
        and trip.loop.is_listed
        and any(trip.spans(backward.term.time) for backward in trace.backwards)
        and not any(trip.loop.by.spans(step.term.time) for step in trace.gradient_uses)
    )


def _own_inputs(trace: Trace, node: Node) -> Iterator[tuple[Node, Edge]]:
    """The links by which the arithmetic of this one statement takes in graphs."""
    for edge in node.parents:
        is_inner = edge.node.term.by is node.term.by and edge.node.term.kind is Kind.OPERATOR
        if trace.is_plausible(edge.guard):
            yield from _own_inputs(trace, edge.node) if is_inner else ((node, edge),)


def _continues_itself(trace: Trace, node: Node) -> bool:
    term = node.term
    return term.trip is not None and any(
        edge.node.term.node is term.node and edge.node.term.trip is not term.trip
        for _, edge in _own_inputs(trace, node)
    )


def _total(trace: Trace, node: Node) -> Hoard | None:
    texts: dict[Span, str] = {}
    for consumer, edge in _own_inputs(trace, node):
        if edge.node.term.node is node.term.node:
            continue
        listed = ports.uses(consumer, edge.through)
        port = next(
            (p for p in listed if all(_is_one_tensor(trace, x) for x in ports.passages(trace, p))),
            None,
        )
        if port is None or not _is_spent(trace, edge.through, node.term.by, is_training=True):
            return None
        texts[port.span] = port.frame.file.text_of(port.node)
    return (
        Hoard(
            st.span_at(node.term.by),
            next(iter(texts.values())),
            tuple((span, ()) for span in texts),
            node.term,
        )
        if texts
        else None
    )


def _is_one_tensor(trace: Trace, port: ports.Port) -> bool:
    is_tensor = all(is_surely_tensor(trace, term) for term in terms_in(port.value))
    return is_tensor and ports.nesting_of(trace, port.value) == ()


def _is_spent(trace: Trace, value: Term, statement: Execution, *, is_training: bool) -> bool:
    """Whether no backward can want this value's graph by way of the hoard."""
    tensor = trace.tensor(value)
    nodes = [node for guard, node in tensor.sources if trace.is_plausible(guard)]
    if (
        not nodes
        or any(node.is_watched for node in nodes)
        or value.kind is Kind.ATTRIBUTE
        or trace.gap
        or any(is_network_frame(frame) for frame in statement.frame.stack())
        or ports.nesting_of(trace, value) != ()
        or not is_surely_tensor(trace, value)
    ):
        return False
    behind = [node for node in trace.behind_nodes(nodes) if node.layers or node.weights]
    last = behind[0] if behind else None
    if last is None:
        return False
    if last in trace.reached:
        trip = statement.trip
        return (
            is_training and trip is not None and any(trip.spans(b.term.time) for _, b in last.freed)
        )
    is_closed = not trace.is_open and not any(node in trace.escapes for node in nodes)
    return is_closed and _is_loss(value)


def _is_loss(term: Term) -> bool:
    name = operations.normalised(operation_name(term))
    if name in ("mean", "sum"):  # of all the elements
        return not term.kwargs and len(term.args) == (term.kind is Kind.CALL)
    return term.kind is Kind.CALL and (name.endswith("loss") or "entropy" in name)
