from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace, is_network_frame, span_of
from gradfix._autograd.unknowns import is_excerpt
from gradfix._interp.values import Kind, Term
from gradfix._repairs.retaining import written_flag
from gradfix._rules.model import Candidate, HoldBack, Promise, Report, Stage, rule
from gradfix._torch.guesses.record import Belief

EXPLANATION = """
`retain_graph=True` keeps a graph that nothing goes through again.

The activations then stay in memory until the next forward pass has replaced them, so two graphs
are alive at once. The flag is often left over from an attempt to silence another fault:

    - loss.backward(retain_graph=True)
    + loss.backward()

This is decided after the other repairs, which often make the flag needless.

gradfix holds back when a later backward pass or `autograd.grad` may share a node with this one:
on another trip, in a caller, under any condition. It also holds back when the graph comes from
or goes to code that it cannot see, and beside `create_graph=True`, where the flag costs nothing.
"""
WHY_IT_WORKS = "With no later pass to serve, the graph's memory can be freed at once."


@rule("GF104", "needless-retain-graph", Stage.TIDY, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report | HoldBack]:
    for backward in trace.backwards:
        flag = written_flag(trace, backward)
        if flag is None:
            continue
        at, drop = flag
        if reason := _reason_to_keep(trace, backward):
            yield HoldBack(at, reason)
            continue
        risk = None
        for later in trace.once(_aimless):
            if later.term.time > backward.term.time and later.term.node is not backward.term.node:
                risk = (
                    f"what the backward pass on line {span_of(later.term).line} trains is not seen"
                )
        yield Report(
            at=at,
            severity="warning",
            message="nothing goes through this graph again, so it need not be kept",
            story=[(span_of(backward.term), "this is the last backward pass through it")],
            candidates=[
                Candidate("Drop `retain_graph=True`", (drop,), Promise.SAME_GRADIENTS, risk)
            ],
            backwards=[backward],
        )


def _reason_to_keep(trace: Trace, backward: Backward) -> str | None:
    if backward.creates_graph:
        return "beside `create_graph=True` it changes nothing"
    if trace.gap:
        return f"a part of the program was not analysed: {trace.gap.reason}"
    later_calls = {b.term.node for b in trace.backwards if b.term.time > backward.term.time}
    if trace.unseen_hook and (trace.is_open or later_calls - {backward.term.node}):
        return "a forward hook may keep a part of this graph"
    if trace.unseen_sharing:
        return trace.unseen_sharing
    saving = {node: guard for node, guard in backward.reach.items() if node.saves}
    for node, reached in saving.items():
        if node.is_foreign and not _is_part_of_forward(trace, backward, node.term):
            return f"line {span_of(node.term).line} may bring in a graph from code that is not seen"
        if node in trace.escapes and not _is_part_of_forward(trace, backward, trace.escapes[node]):
            return f"line {span_of(trace.escapes[node]).line} hands this graph to unseen code"
        for later in trace.visitors[node]:
            if later.term.time > backward.term.time and trace.guards.both(
                reached, later.reach[node]
            ):
                return f"the backward pass on line {span_of(later.term).line} may share this graph"
    if not any(node.layers or node.weights for node in backward.reach):
        return "where this graph comes from is not seen"
    for later in trace.once(_without_known_weights):
        if later.term.time > backward.term.time and later.term.node is not backward.term.node:
            return f"it is not known what the backward pass on line {span_of(later.term).line} runs"
    return None


def _is_part_of_forward(trace: Trace, backward: Backward, call: Term) -> bool:
    """An unknown call that a network makes on this trip, for a result that the loss uses."""
    trip = backward.term.trip
    if trip is None or not trip.start < call.time < backward.term.time:
        return False
    return (
        call.kind in (Kind.CALL, Kind.METHOD, Kind.SKIPPED)
        and not call.is_statement
        and any(map(is_network_frame, call.frame.stack()))
        and trace.suppose(Belief.NO_OLD_GRAPH, call, backward.term)
    )


def _without_known_weights(trace: Trace) -> list[Backward]:
    """Nothing shows where the losses of these passes come from, so it may be from any graph."""
    return [
        backward
        for backward in trace.backwards
        if not any(
            weight.term in trace.roles.networks or not weight.is_network
            for node in backward.reach
            for _, weight in node.weights
        )
    ]


def _aimless(trace: Trace) -> list[Backward]:
    """Where no gradient of a pass is ever used, a part of its graph has likely been missed."""
    if trace.once(is_excerpt):
        return []
    used = {
        backward.term.node
        for backward in trace.backwards
        if trace.wanted_by(backward, by_anyone=True)
    }
    return [backward for backward in trace.backwards if backward.term.node not in used]
