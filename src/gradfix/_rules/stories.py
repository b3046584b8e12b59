"""Puts a failure into words: built here, freed or made stale here, needed here."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from gradfix._autograd.graph import Backward, Damage, Fault, Node, Weight
from gradfix._autograd.trace import Failure, Trace, span_of
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp.values import Term
from gradfix._results import Diagram
from gradfix._rules.model import Story
from gradfix._source.span import Span

ERRORS = {
    Damage.FREED: "RuntimeError: Trying to backward through the graph a second time",
    Damage.STALE: "RuntimeError: one of the variables needed for gradient computation has been "
    "modified by an inplace operation",
}
NONE_GRADIENT = "AttributeError or TypeError, about a 'NoneType' object"
UNUSED = "RuntimeError: The differentiated Tensor appears to not have been used in the graph"
NO_GRAD = "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn"


def error_of(failure: Failure) -> str | None:
    return None if failure.is_silent else ERRORS[failure.first.damage]


def maker_of(trace: Trace, nodes: Iterable[Node], seen_from: Term) -> tuple[Span, str]:
    """The last network among these nodes or, with none, the first operation."""
    ordered = sorted(nodes, key=lambda node: node.order)
    networks = [node for node in ordered if any(w.is_network for _, w in node.layers)]
    certain = [node for node in networks if any(trace.is_plausible(g) for g, _ in node.weights)]
    return trace.call_of((certain or networks or ordered[:1])[-1], seen_from)


def cause_of(failure: Failure, nodes: Collection[Node]) -> Fault:
    """The fault to tell of: a step says more than a free, where there are both."""
    faults = [f for f in failure.faults if any(node in nodes for node in f.nodes)] or failure.faults
    return failure.first if failure.first in faults else faults[0]


def _is_later_trip(earlier: Term, later: Term) -> bool:
    loops = {trip.loop: trip for trip in (earlier.trip.stack() if earlier.trip else ())}
    return any(loops.get(t.loop, t) is not t for t in (later.trip.stack() if later.trip else ()))


def story_of(trace: Trace, failure: Failure, nodes: Collection[Node]) -> Story:
    fault, needing = cause_of(failure, nodes), failure.backward.term
    broken = [node for node in fault.nodes if node in nodes] or fault.nodes
    built, name = maker_of(trace, broken, needing)
    if isinstance(fault.cause, Backward):
        harm = "this backward pass frees it"
    elif fault.is_silent:
        harm = "this step changes its weights, and autograd does not notice"
    elif fault.cause.step is not None:
        harm = "this step changes weights that it saved"
    else:
        harm = "this overwrites a tensor that it saved"
    when = "on a later trip, " if _is_later_trip(fault.cause.term, needing) else ""
    need = f"{when}this backward pass needs it"
    if trace.is_made_up(failure.backward):
        need = "a backward pass through this method's result needs it"
    return [
        (built, f"`{name}` builds a graph here"),
        (span_of(fault.cause.term), harm),
        (span_of(needing), need),
    ]


def diagram_of(
    trace: Trace, backward: Backward, broken: Collection[Node], *, is_cut: bool
) -> Diagram:
    trained = trace.trained_by(backward)
    names = _network_names(trace, backward)
    depths: dict[Node, int] = {}
    order: dict[str, int] = {}
    for node in reversed(backward.reach):
        depths[node] = max((depths.get(edge.node, 0) for edge in node.parents), default=0) + 1
        if node in names:
            order[names[node]] = max(order.get(names[node], 0), depths[node])
    networks = sorted(order, key=order.__getitem__)
    spoiled = {name for node, name in names.items() if node in broken}
    trains = {name for node, name in names.items() if any(w in trained for _, w in node.weights)}
    loss = backward.term.operands[0][0] if backward.term.operands else backward.term.node
    return Diagram(
        networks=tuple(networks),
        loss=backward.term.frame.file.text_of(loss)[:40],
        trains=tuple(name for name in networks if name in trains),
        broken=tuple(name for name in networks if name in spoiled),
        alternatives=_alternatives(trace, backward, networks, names),
        cut_after=next((name for name in reversed(networks) if is_cut and name in spoiled), None),
    )


def _alternatives(
    trace: Trace, backward: Backward, networks: list[str], names: dict[Node, str]
) -> tuple[tuple[str, ...], ...]:
    runs = dict.fromkeys(networks, 0)
    for node, name in names.items():
        runs[name] = trace.guards.either(runs[name], backward.reach[node])
    groups: list[list[str]] = []
    for name in networks:
        apart = (g for g in groups if not any(trace.guards.both(runs[name], runs[o]) for o in g))
        if (group := next(apart, None)) is None:
            groups.append(group := [])
        group.append(name)
    return tuple(tuple(sorted(group)) for group in groups if len(group) > 1)


def _network_names(trace: Trace, backward: Backward) -> dict[Node, str]:
    """One name for each network: that of the call which stands nearest to the backward."""
    known = trace.roles.networks
    runs = {
        node: weight
        for node in backward.reach
        for weight in [weight for _, weight in node.layers if weight.term in known][:1]
    }
    names: dict[Weight, str] = {}
    for node in sorted(runs, key=lambda node: node.term.frame.depth):
        name = trace.call_of(node, backward.term)[1]
        for _, weight in node.layers:
            names.setdefault(weight, name)
    return {node: names[weight] for node, weight in runs.items()}


def after_a_step(diagnosis: Diagnosis) -> tuple[str, ...]:
    """For a fix that computes a value anew."""
    is_newer = diagnosis.follows_step or bool(diagnosis.failure.steps)
    return ("The loss then sees the weights as the step before it has updated them.",) * is_newer
