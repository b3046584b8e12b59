from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradfix._autograd.graph import Backward, Node
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._repairs import retaining
from gradfix._repairs.summing import summed
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
Two backward passes need one graph, and the first frees it.

Both have a right to it: two tasks on one trunk, or the rows of a Jacobian. With no step between
them, keeping the graph is the true repair:

      features = trunk(images)
    - kind_loss.backward()
    + kind_loss.backward(retain_graph=True)
      size_loss.backward()
      optimizer.step()

If the later pass stands under an `if`, the flag gets the same test.

An `autograd.grad` whose result is a penalty in the later loss gets `create_graph=True` instead,
except in compiled code, which refuses that. Under DDP the two become one pass on the summed loss,
since the ranks would not average the second.

gradfix holds back when a step lies between the two, since the flag would only swap one error for
the other, and when the first pass has no need of that graph (see missing-detach). The fix is
unsafe if two optimizers would then both apply both losses.
"""
WHY_IT_WORKS = "The graph now lasts until the last backward pass that needs it."


@rule("GF203", "shared-graph", Stage.KEEP, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    """Of a row of passes through the same nodes, the last speaks for all: its fix mends them."""
    found = list(_sharing(trace))
    outdone = {(cause, frozenset(nodes)) for _, causes, nodes in found for cause in causes[1:]}
    for diagnosis, causes, nodes in found:
        if (diagnosis.backward, frozenset(nodes)) not in outdone:
            yield _report(diagnosis, causes, nodes)


def _sharing(trace: Trace) -> Iterator[tuple[Diagnosis, list[Backward], set[Node]]]:
    for diagnosis in diagnoses(trace):
        if diagnosis.outdated and diagnosis.follows_step:
            continue
        shared = set(diagnosis.outdated)
        for earlier, nodes in diagnosis.freed_in_passing.items():
            is_leak = not nodes.isdisjoint(trace.useful_to(earlier, by_anyone=True))
            if not (is_leak and trace.are_opposed(earlier, diagnosis.backward)):
                shared |= nodes
        causes = [
            fault.cause
            for fault in diagnosis.failure.faults
            if isinstance(fault.cause, Backward) and not shared.isdisjoint(fault.nodes)
        ]
        if causes:
            yield diagnosis, causes, shared


def _report(diagnosis: Diagnosis, causes: list[Backward], nodes: set[Node]) -> Report:
    trace, backward = diagnosis.trace, diagnosis.backward
    edits = [retaining.keep(trace, cause, backward) for cause in causes]
    made = tuple(edit for edit in edits if edit is not None)
    risk = None
    if any(_would_mix(trace, cause, backward) for cause in causes):
        risk = "each optimizer then applies both losses, which is wrong if they are opposed"
    name = stories.maker_of(trace, nodes, backward.term)[1]
    candidates = [Candidate("Keep the graph in the earlier pass", made, Promise.NO_FAULT, risk)]
    candidates = candidates if len(made) == len(edits) else []
    narrow = tuple(filter(None, (retaining.keep_where_needed(trace, c, backward) for c in causes)))
    if len(narrow) == len(causes):
        candidates.insert(0, replace(candidates[0], edits=narrow))
    advice = "Keep the graph with `retain_graph=True`, or add the losses and go backward once."
    if any(getattr(edit, "name", "") == "create_graph" for edit in made):
        advice = "Give this call `create_graph=True`, on a forward pass that is not compiled."
    if any(trace.replicas_reached(backward)) and not causes[0].is_query:
        advice = "Add the losses and go backward once."
        if len(causes) == 1 and (total := summed(trace, causes[0], backward)):
            description = "Go backward once, on the sum of the losses"
            candidates.insert(0, Candidate(description, total, Promise.NO_FAULT, risk))
    return Report(
        at=span_of(causes[0].term),
        severity="error",
        message=f"this frees the graph of `{name}`, which a later backward pass needs",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=candidates,
        advice=advice,
        failure=diagnosis.failure,
        mends=nodes,
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=False),
    )


def _would_mix(trace: Trace, first: Backward, second: Backward) -> bool:
    """Whether two different losses come from one last network and go to the same optimizers."""
    optimizers = {step.optimizer for step in first.meant_for if step in second.meant_for}
    if len(optimizers) < 2 or first.term.node is second.term.node:
        return False
    return trace.trained_by(first) == trace.trained_by(second)
