"""Puts a failure into words: built here, freed or made stale here, needed here."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from gradfix._autograd.graph import Backward, Damage, Fault, Node, Write
from gradfix._autograd.trace import Failure, Trace, span_of
from gradfix._interp.values import Term
from gradfix._results import Flow
from gradfix._rules.model import Story
from gradfix._source.span import Span

ERRORS = {
    Damage.FREED: "RuntimeError: Trying to backward through the graph a second time",
    Damage.STALE: "RuntimeError: one of the variables needed for gradient computation has been "
    "modified by an inplace operation",
}
NO_GRAD = "RuntimeError: element 0 of tensors does not require grad and does not have a grad_fn"


def error_of(failure: Failure) -> str:
    return ERRORS[failure.first.damage]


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
    elif fault.cause.step is not None:
        harm = "this step changes weights that it saved"
    else:
        harm = "this overwrites a tensor that it saved"
    when = "on a later trip, " if _is_later_trip(fault.cause.term, needing) else ""
    return [
        (built, f"`{name}` builds a graph here"),
        (span_of(fault.cause.term), harm),
        (span_of(needing), f"{when}this backward pass needs it"),
    ]


def flow_of(trace: Trace, backward: Backward, broken: Collection[Node], *, is_cut: bool) -> Flow:
    trained = trace.trained_by(backward)
    names = {
        node: trace.call_of(node, backward.term)[1]
        for node in reversed(backward.reach)
        if any(weight.term in trace.state.roles.networks for _, weight in node.layers)
    }
    spoiled = tuple(dict.fromkeys(name for node, name in names.items() if node in broken))
    trains = (name for node, name in names.items() if any(w in trained for _, w in node.weights))
    loss = backward.term.operands[0][0] if backward.term.operands else backward.term.node
    return Flow(
        networks=tuple(dict.fromkeys(names.values())),
        loss=backward.term.frame.file.text_of(loss)[:40],
        trains=tuple(dict.fromkeys(trains)),
        broken=spoiled,
        cut_after=spoiled[-1] if is_cut and spoiled else None,
    )


def is_step(fault: Fault) -> bool:
    return isinstance(fault.cause, Write) and fault.cause.step is not None
