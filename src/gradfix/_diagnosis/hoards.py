"""Finds totals and containers that collect a graph on every trip, and only to be reported."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gradfix._autograd.graph import Edge, Node, Weight
from gradfix._autograd.trace import Trace, is_network_frame
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.deposits import Deposit, deposits
from gradfix._diagnosis.entry_parts import Part, at_callers, is_detachable, parts_of
from gradfix._diagnosis.kinds import is_surely_tensor
from gradfix._diagnosis.leftovers import left_to_callers
from gradfix._diagnosis.severed import ingredients
from gradfix._interp import syntax
from gradfix._interp.records import Execution, Trip
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._torch import operations
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import operation_name


class Doubt(Enum):
    """Why a loss that never goes backward may be a forgotten one, and no log."""

    UNREAD = auto()
    MISSED = auto()  # an objective has its value, or a step has no gradient for its weights


class Hoard(NamedTuple):
    statement: Execution
    ways: Sequence[Sequence[Part]]  # each has all the expressions that bring the graphs; best first
    value: Term
    doubt: Doubt | None
    makers: Sequence[Execution] = ()  # the statements that compute what is kept
    is_outdated: bool = False  # each trip steps the weights that the earlier graphs have saved


def hoards(trace: Trace) -> Iterator[Hoard]:
    if trace.gap:
        return
    seen: set[object] = set()
    for node in trace.nodes:
        if node.term.trip is None or node in trace.reached:
            continue
        if node.term.name != "add" and operation_name(node.term) != "cat":
            continue
        if (key := _site(node.term.by)) not in seen and (hoard := _total(trace, node)):
            seen.add(key)
            yield hoard
    by_site: dict[object, list[Deposit]] = {}
    for deposit in deposits(trace):
        by_site.setdefault((deposit.entry, _site(deposit.statement)), []).append(deposit)
    yield from filter(None, (_collection(trace, runs) for runs in by_site.values()))


def _site(statement: Execution) -> tuple[ast.stmt, ...]:
    return tuple(execution.node for execution in statement.stack())


def _collection(trace: Trace, runs: Sequence[Deposit]) -> Hoard | None:
    parts = [
        part
        for deposit in runs
        for part in parts_of(trace, deposit.entry, deposit.statement)
        if all(_is_spent(trace, tensor, deposit.statement) for tensor in part.tensors)
        if any(
            trip.loop in deposit.loops
            for tensor in part.tensors
            for trip in _trips_that_make(trace, tensor)
        )
    ]
    if not parts:
        return None
    own = [part for part in parts if is_detachable(trace, part)]
    outer = [
        found for part in parts if (found := at_callers(trace, part) or (part in own and part))
    ]
    ways = [way for way in (outer, own) if way]
    tensors = [tensor for part in parts for tensor in part.tensors]
    doubt = _doubt(trace, tensors, runs[0].holder, runs[0].statement)
    makers = list({tensor.by.node: tensor.by for tensor in tensors}.values())
    is_outdated = _is_beside_training(trace, runs[0].statement, tensors[0])
    return Hoard(runs[0].statement, ways, tensors[0], doubt, makers, is_outdated) if ways else None


def _total(trace: Trace, node: Node) -> Hoard | None:
    statement, inputs = node.term.by, list(_own_inputs(trace, node))
    earlier = [edge.node.term for _, edge in inputs if edge.node.term.node is node.term.node]
    if not earlier or _is_within_one_update(trace, node):
        return None
    parts = []
    for consumer, edge in inputs:
        if edge.node.term.node is node.term.node:
            continue
        trips = _trips_that_make(trace, edge.through)
        grows = any(term.time < trip.start for term in earlier for trip in trips)
        if not grows or not _is_spent(trace, edge.through, statement):
            return None
        part = _summand(trace, consumer, edge.through)
        if part is None:
            return None
        parts.append(part)
    tensors = [tensor for part in parts for tensor in part.tensors]
    total = statement.writes[0].target if statement.writes else None
    doubt = _doubt(trace, tensors, total, statement)
    return Hoard(statement, [parts], node.term, doubt) if parts else None


def _summand(trace: Trace, consumer: Node, tensor: Term) -> Part | None:
    for port in ports.uses(consumer, tensor):
        statement = st.in_frame(consumer.term.by, port.frame)
        if statement and all(_is_one_tensor(trace, p) for p in ports.passages(trace, port)):
            return Part(port.node, statement, [tensor])
    return None


def _doubt(
    trace: Trace, tensors: Sequence[Term], holder: ast.expr | None, statement: Execution
) -> Doubt | None:
    unused = [tensor for tensor in tensors if trace.reached.isdisjoint(trace.nodes_in(tensor))]
    if not unused:
        return None
    if isinstance(holder, ast.Name) and _is_unread(holder.id, statement):
        return Doubt.UNREAD
    weights = {w for tensor in unused for node in trace.behind(tensor) for _, w in node.weights}
    is_cut_off = not trace.once(_ingredients).isdisjoint(unused)
    is_missed = not weights.isdisjoint(trace.once(_stepped_without_gradient))
    return Doubt.MISSED if is_cut_off or is_missed else None


def _is_unread(name: str, statement: Execution) -> bool:
    frame = statement.frame
    binding = frame.scope.cells.get(name)
    if binding is None or binding.target is None:
        return False
    own = set(syntax.walk(statement.node))
    return not any(
        isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        for node in syntax.walk(st.scope_node(frame))
        if node not in own
    )


def _ingredients(trace: Trace) -> set[Term]:
    return ingredients(trace.backwards)


def _stepped_without_gradient(trace: Trace) -> set[Weight]:
    reached = {weight for backward in trace.backwards for weight in backward.weights}
    return {w for step in trace.gradient_uses if step.updates for w in step.weights} - reached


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


def _is_one_tensor(trace: Trace, port: ports.Port) -> bool:
    is_tensor = all(is_surely_tensor(trace, term) for term in terms_in(port.value))
    return is_tensor and ports.nesting_of(trace, port.value) == ()


def _nodes_of(trace: Trace, value: Term) -> list[Node]:
    return [node for guard, node in trace.tensor(value).sources if trace.is_plausible(guard)]


def _last_network(trace: Trace, value: Term) -> Node | None:
    behind = trace.behind_nodes(_nodes_of(trace, value))
    return next((node for node in behind if node.layers or node.weights), None)


def _trips_that_make(trace: Trace, value: Term) -> list[Trip]:
    last = trace.once(_last_network, value)
    return list(last.term.trip.stack()) if last and last.term.trip else []


def _is_spent(trace: Trace, value: Term, statement: Execution) -> bool:
    """Whether no backward can want this value's graph by way of the hoard."""
    nodes = _nodes_of(trace, value)
    if (
        not nodes
        or any(node.is_watched for node in nodes)
        or (value.kind is Kind.ATTRIBUTE and value not in trace.roles.models)
        or any(is_network_frame(frame) for frame in statement.frame.stack())
        or ports.nesting_of(trace, value) != ()
        or not is_surely_tensor(trace, value)
    ):
        return False
    last = trace.once(_last_network, value)
    if last is None:
        return False
    if not all(backward.creates_graph for backward in trace.visitors.get(last, ())):
        trips = _trips_that_make(trace, value)
        trip = next(
            (t for t in trips if statement.spans(t.start) or t.spans(statement.start)), None
        )
        return trip is not None and any(trip.spans(b.term.time) for _, b in last.freed)
    if not is_loss(trace, value):
        return False
    is_left = not trace.once(left_to_callers).isdisjoint(nodes)
    if not is_left and not any(node in trace.escapes for node in nodes):
        return True
    is_outdated = _is_beside_training(trace, statement, value)
    return is_outdated and trace.suppose(Belief.NO_LATER_PASS, value)


def _is_beside_training(trace: Trace, statement: Execution, value: Term) -> bool:
    """Each trip steps these weights, which puts the graphs of the earlier trips out of date."""
    trip = statement.trip
    if trip is None or trace.is_repeated_by_assumption(trip.loop):
        return False
    weights = {weight for node in trace.behind(value) for _, weight in node.weights}
    steps = (s for s in trace.gradient_uses if s.optimizer and trip.spans(s.term.time))
    return any(not weights.isdisjoint(step.weights) for step in steps)


def is_loss(trace: Trace, term: Term, depth: int = 8) -> bool:
    """One number that a criterion or a reduction gives, or what is worked out from such alone."""
    name = operations.normalised(operation_name(term))
    if name in ("mean", "sum") and not term.kwargs and len(term.args) == (term.kind is Kind.CALL):
        return True  # of all the elements
    if term.kind is Kind.CALL and (name.endswith("loss") or "entropy" in name):
        return True
    nodes = _nodes_of(trace, term)
    given = [e.through for node in nodes for e in node.parents if trace.is_plausible(e.guard)]
    is_arithmetic = bool(given) and not any(node.layers or node.may_keep for node in nodes)
    return depth > 0 and is_arithmetic and all(is_loss(trace, t, depth - 1) for t in given)
