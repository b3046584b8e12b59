from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradfix._autograd.graph import Backward, Node, Optimizer
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.crossings import Crossing, crossings
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._repairs import cuts
from gradfix._repairs.references import as_label
from gradfix._rewrite.edits import Edit
from gradfix._rules import stories
from gradfix._rules.model import Candidate, HoldBack, Promise, Report, Stage, rule

EXPLANATION = """
A backward pass runs into the graph of a network that it does not train.

At best that is wasted work. Often that graph is also freed, or out of date, when it is needed
next, and PyTorch raises. Detach the tensor where it passes from one network to the other:

      fake = generator(noise)
    - d_loss = criterion(discriminator(fake), zeros)
    + d_loss = criterion(discriminator(fake.detach()), zeros)
      d_loss.backward()
      d_optimizer.step()

The gradients of the network that is trained stay the same, bit for bit.

gradfix holds back when anything may use the gradients that the cut would remove: an optimizer,
code that reads `.grad`, a hook, `autograd.grad`, or code that it cannot see. The fix is unsafe
if it leaves a whole term of the loss with nothing to train.
"""
WHY_IT_WORKS = "The backward pass now stops at the cut, and leaves the other network's graph alone."


@rule("GF101", "missing-detach", Stage.CUT, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report | HoldBack]:
    for diagnosis in diagnoses(trace):
        if (
            diagnosis.needless
            and not diagnosis.blocking_detaches
            and trace.trained_by(diagnosis.backward)
        ):
            yield _crash(diagnosis, diagnosis.backward, diagnosis.needless)
        for cut in as_label(diagnosis):
            yield _label(diagnosis, cut)
        for earlier, nodes in diagnosis.freed_in_passing.items():
            if trace.trained_by(earlier) and not _shares_on_purpose(diagnosis, earlier, nodes):
                yield _crash(diagnosis, earlier, nodes)
    failing = {failure.backward.term.node for failure in trace.failures}
    wasteful = [b for b in trace.backwards if b.term.node not in failing and _wasted(trace, b)]
    for backward in trace.first_of_each(wasteful):
        yield from _waste(trace, backward)


def _shares_on_purpose(diagnosis: Diagnosis, earlier: Backward, nodes: set[Node]) -> bool:
    """Two losses that both train a trunk want the graph kept, not cut."""
    trace = diagnosis.trace
    is_used = not nodes.isdisjoint(trace.useful_to(earlier, by_anyone=True))
    is_opposed = trace.are_opposed(earlier, diagnosis.backward)
    return is_used and not is_opposed and not diagnosis.failure.steps


def _crash(diagnosis: Diagnosis, backward: Backward, nodes: set[Node]) -> Report:
    trace = diagnosis.trace
    links = crossings(trace, backward, nodes, by_anyone=False)
    risk = diagnosis.risk_from_settings if diagnosis.failure.is_silent else None
    if _ends_a_term(trace, backward, links):
        risk = "a whole term of the loss then trains nothing, which may not be what was meant"
    elif _trains_jointly(trace, backward, nodes):
        risk = "a later step applies these gradients too, which may be meant"
    candidates = _candidates(trace, backward, links, Promise.SAME_PATHS, risk)
    name = stories.maker_of(trace, nodes, backward.term)[1]
    return Report(
        at=(candidates[0].at if candidates else None) or span_of(backward.term),
        severity="error",
        message=f"this loss runs back into `{name}`, which it does not train",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=candidates,
        advice=f"Detach the output of `{name}` where it enters this loss, and only there.",
        failure=diagnosis.failure,
        mends=nodes,
        backwards=[backward],
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=True),
    )


def _label(diagnosis: Diagnosis, cut: cuts.Cut) -> Report:
    trace, nodes = diagnosis.trace, diagnosis.outdated
    fix = Candidate(f"Detach `{cut.what}`", cut.edits, Promise.SAME_LOSSES, diagnosis.risk, cut.at)
    return Report(
        at=cut.at,
        severity="error",
        message=f"this loss runs back into `{cut.what}`, which is only its soft label",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=[fix],
        advice=f"Detach `{cut.what}` where it serves as the label.",
        failure=diagnosis.failure,
        mends=nodes,
        diagram=stories.diagram_of(trace, diagnosis.backward, nodes, is_cut=True),
    )


def _trains_jointly(trace: Trace, backward: Backward, nodes: set[Node]) -> bool:
    """Whether a step takes these gradients along with those of a loss that is no rival."""
    weights = {weight for node in nodes for _, weight in node.weights}
    steps = {
        arrival.use
        for arrival in backward.arrivals
        if arrival.weight in weights and arrival.use.optimizer and trace.is_plausible(arrival.guard)
    }
    allies = [other for step in steps for other in trace.backwards_for(step)]
    return bool(allies) and not any(trace.are_opposed(backward, other) for other in allies)


def _wasted(trace: Trace, backward: Backward) -> set[Node]:
    """Networks that get gradients from this backward which nothing will ever use."""
    if backward.is_query or trace.gap or trace.unseen_hook or not trace.trained_by(backward):
        return set()
    useful = trace.useful_to(backward, by_anyone=True)
    needed_elsewhere = {weight for node in useful for _, weight in node.weights}
    # An optimizer that is never seen to step most likely steps in a way that is not seen.
    stepped = trace.once(_stepped)
    needed_elsewhere.update(w for w in backward.weights if not stepped.issuperset(w.owners))
    is_all_seen = not trace.is_open and not trace.once(_trains_what_never_runs)
    return {
        node
        for node, reached in backward.reach.items()
        if node not in useful
        for guard, weight in node.weights
        if weight.is_network and weight not in needed_elsewhere
        if trace.is_plausible(reached, guard, backward.weights.get(weight, 0))
        if weight in backward.cleared
        or (is_all_seen and not weight.owners and not trace.is_unseen(weight))
    }


def _trains_what_never_runs(trace: Trace) -> bool:
    """Then it may have been put inside a network that looks untrained, as an adapter is."""
    run = {weight for node in trace.nodes for _, weight in node.weights}
    return any(
        weight not in run and trace.is_plausible(held, weight.enabled, weight.term.guard)
        for step in trace.gradient_uses
        if step.updates
        for weight, held in step.weights.items()
    )


def _stepped(trace: Trace) -> set[Optimizer | None]:
    return {step.optimizer for step in trace.gradient_uses}


def _waste(trace: Trace, backward: Backward) -> Iterator[Report]:
    nodes = _wasted(trace, backward)
    links = crossings(trace, backward, nodes, by_anyone=True)
    links = [link for link in links if not _ends_a_term(trace, backward, [link])]
    candidates = _candidates(trace, backward, links, Promise.SAME_GRADIENTS, None)
    if not candidates:
        return
    built, name = stories.maker_of(trace, nodes, backward.term)
    yield Report(
        at=candidates[0].at or built,
        severity="warning",
        message=f"this loss runs back into `{name}`, whose gradients from it are never used",
        story=[
            (built, f"`{name}` builds a graph here"),
            (span_of(backward.term), "this backward pass goes through it for nothing"),
        ],
        candidates=candidates,
        backwards=[backward],
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=True),
    )


def _ends_a_term(trace: Trace, backward: Backward, links: Sequence[Crossing]) -> bool:
    sums = [term for term in trace.loss_terms(backward) if term.name == "add"]
    return any(node.term in sums for node, _ in links)


def _candidates(
    trace: Trace,
    backward: Backward,
    links: Sequence[Crossing],
    promise: Promise,
    risk: str | None,
) -> list[Candidate]:
    cutter = cuts.Cutter(trace, backward, by_anyone=promise is Promise.SAME_GRADIENTS)
    plans = list(cutter.plans(links)) if links else []
    options: list[tuple[cuts.Cut, tuple[Edit, ...]]] = [(cut, cut.edits) for cut in plans]
    is_checkpointed = any(node.context for node in backward.reach)
    if any(other.is_query for other in trace.backwards) or (
        is_checkpointed and not cutter.by_anyone
    ):
        for cut in plans[:1]:
            options.append((cut, (*cut.edits, *cuts.asking_for_gradients(trace, links, cut))))
        chosen = plans[:2] if cutter.by_anyone else plans
        options += [(cut, cut.keeping_grad(everywhere=is_checkpointed).edits) for cut in chosen]
    candidates = (
        Candidate(f"Detach `{c.what}`", edits, promise, risk, c.at) for c, edits in options
    )
    return list(dict.fromkeys(candidates))
