"""What a run does, in terms that stay comparable when the source is edited."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Fault, Node, Replica, Weight
from gradfix._autograd.trace import Trace
from gradfix._interp.guards import TRUE
from gradfix._interp.records import Execution
from gradfix._interp.values import Kind, Term
from gradfix._torch import roles
from gradfix._torch.events import Compiled
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief

Site = tuple[tuple[str, int], ...]  # a statement and its callers, by their first lines as read
Occurrence = tuple[Site, int]
FaultKey = tuple[Site, Site]  # the backward, and the broken node


class Delivery(NamedTuple):
    """How one backward's gradient arrives at one use of one weight."""

    paths: int
    times: int
    is_plausible: bool
    is_meant: bool


@dataclass
class Summary:
    faults: set[FaultKey] = field(default_factory=set)
    deliveries: dict[tuple[Occurrence, Site, Hashable], Delivery] = field(default_factory=dict)
    meant: set[tuple[Site, Site]] = field(default_factory=set)  # backward, step
    losses: dict[Occurrence, int] = field(default_factory=dict)
    queries: set[Site] = field(default_factory=set)  # calls of `autograd.grad`
    assurances: dict[Occurrence, list[tuple[bool, bool, bool]]] = field(default_factory=dict)
    exposed: set[Hashable] = field(default_factory=set)  # weights that unseen code could train
    unbound: set[str] = field(default_factory=set)
    refusals: set[tuple[Site, str]] = field(default_factory=set)  # what torch does not allow
    gap: str | None = None


class Sites:
    def __init__(self, original_line: Callable[[Path, int, int], int]) -> None:
        self._original_line = original_line
        self._known: dict[Execution, Site] = {}

    def of(self, term: Term) -> Site:
        return self._of(term.by)

    def _of(self, execution: Execution | None) -> Site:
        if execution is None:
            return ()
        if execution not in self._known:
            path, node = execution.frame.file.path, execution.node
            here = (str(path), self._original_line(path, node.lineno, node.col_offset))
            self._known[execution] = (here, *self._of(execution.frame.caller))
        return self._known[execution]

    def of_fault(self, fault: Fault, node: Node) -> FaultKey:
        return self.of(fault.backward.term), self.of(node.term)


def summarise(trace: Trace, sites: Sites) -> Summary:
    summary = Summary(gap=trace.gap and trace.gap.reason)
    summary.faults = {sites.of_fault(fault, node) for fault in trace.faults for node in fault.nodes}
    summary.unbound = {term.name for term in trace.log if term.kind is Kind.FREE}
    names = _weight_names(trace, sites)
    counts: Counter[Site] = Counter()
    for backward in trace.backwards:
        site = sites.of(backward.term)
        counts[site] += 1
        occurrence = (site, counts[site])
        summary.meant.update((site, sites.of(step.term)) for step in backward.meant_for)
        summary.queries.update([site] if backward.is_query else ())
        summary.refusals.update((site, why) for why in _refusals(trace, backward))
        summary.losses[occurrence] = backward.recipe
        summary.assurances[occurrence] = backward.assurances
        for use, target, delivery in _deliveries(trace, backward, sites):
            key = (occurrence, use, names[target] if isinstance(target, Weight) else "node")
            known = summary.deliveries.get(key)
            summary.deliveries[key] = delivery if known is None else _merged(known, delivery)
    summary.refusals.update((sites.of(r.term), r.kind.value) for r in trace.refusals)
    summary.exposed = {names[weight] for weight in _exposed(trace) if weight.owners}
    return summary


def _merged(one: Delivery, other: Delivery) -> Delivery:
    return Delivery(
        one.paths + other.paths,
        one.times + other.times,
        one.is_plausible or other.is_plausible,
        one.is_meant or other.is_meant,
    )


def _deliveries(
    trace: Trace, backward: Backward, sites: Sites
) -> list[tuple[Site, Weight | Node, Delivery]]:
    found: list[tuple[Site, Weight | Node, Delivery]] = []
    for arrival in backward.arrivals:
        is_plausible = trace.is_plausible(arrival.guard)
        is_meant = trace.is_plausible(arrival.guard, backward.meant_for.get(arrival.use, 0))
        is_meant |= is_plausible and not arrival.use.updates and not arrival.weight.owners
        delivery = Delivery(
            backward.paths.get(arrival.weight, 0), is_plausible, is_plausible, is_meant
        )
        found.append((sites.of(arrival.use.term), arrival.weight, delivery))
    left = _left_to_callers(trace, backward)
    for weight, guard in backward.weights.items():
        if weight.is_watched or (backward.is_query and weight.is_network) or weight in left:
            is_plausible = trace.is_plausible(guard)
            delivery = Delivery(backward.paths.get(weight, 0), 1, is_plausible, is_plausible)
            found.append(((), weight, delivery))
    for node in backward.reach:
        if node.is_watched:
            found.append(
                (sites.of(node.term), node, Delivery(backward.paths.get(node, 0), 1, True, True))
            )
    return found


def _weight_names(trace: Trace, sites: Sites) -> dict[Weight, Hashable]:
    names: dict[Weight, Hashable] = {}
    counts: Counter[Hashable] = Counter()
    for weight in trace.weights:
        term = weight.term
        name: Hashable = sites.of(term)
        if roles.parent_of(term) is not None or roles.is_unseen(term):
            name = tuple(map(by_name.name_of, (term, *roles.ancestors_of(term))))
        name = (name, weight.part)
        counts[name] += bool(weight.owners)
        names[weight] = (name, counts[name] if weight.owners else 0)
    return names


def _exposed(trace: Trace) -> set[Weight]:
    """What a backward out of sight could still reach: nothing lies behind a freed node."""
    starts = [node for escape in trace.exits for _, node in escape.sources]
    starts += (
        edge.node
        for node in trace.nodes
        if node.may_keep and node not in trace.reached
        for edge in node.parents
    )
    seen: set[Node] = set()
    while starts:
        node = starts.pop()
        if node not in seen and not (node.freed and node.saves == TRUE):
            seen.add(node)
            starts += (edge.node for edge in node.parents)
    return {weight for node in seen for _, weight in node.weights}


def _left_to_callers(trace: Trace, backward: Backward) -> set[Weight]:
    """Weights that still hold its gradients when a function ends, outside any loop of its own."""
    trips = backward.term.trip.stack() if backward.term.trip else ()
    if not trace.is_open or not all(trace.is_repeated_by_assumption(trip.loop) for trip in trips):
        return set()
    trained = trace.trained_by(backward)
    left = {
        w for w in backward.weights if w not in trained and any(b is backward for _, b in w.pending)
    }
    return set() if not left or trace.suppose(Belief.NO_LEFTOVERS, backward.term) else left


def _refusals(trace: Trace, backward: Backward) -> Iterator[str]:
    for replica in trace.replicas_reached(backward):
        is_whole = all(trace.is_plausible(backward.weights.get(w, 0)) for w in replica.weights)
        if not is_whole and not replica.finds_unused and trace.is_distributed(replica):
            yield "DDP needs each backward pass to reach all the parameters that it wraps"
        if _is_second_pass(trace, backward, replica) and trace.is_distributed(replica):
            yield "DDP averages only the first backward pass through each forward pass"
    for query in trace.once(_compiled_queries):
        if any(node.term is query for node in backward.reach):
            yield "compiled code refuses a double backward"


def _is_second_pass(trace: Trace, backward: Backward, replica: Replica) -> bool:
    """One that raises has not made the replicas drift apart."""
    return all(fault.backward is not backward for fault in trace.faults) and any(
        other.term.time < backward.term.time
        and not other.is_query
        and trace.is_plausible(reached, other.reach[node])
        for node, reached in backward.reach.items()
        if any(weight in replica.weights for _, weight in node.weights)
        for other in trace.visitors[node]
    )


def _compiled_queries(trace: Trace) -> list[Term]:
    found = []
    for query in (backward for backward in trace.backwards if backward.creates_graph):
        contexts = (node.context for node in query.reach)
        if any(isinstance(c, Compiled) and c.refuses_double_backward for c in contexts):
            found.append(query.term)
    return found
