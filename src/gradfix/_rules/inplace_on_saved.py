from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Fault, Node, Write
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._interp.values import terms_in
from gradfix._repairs.out_of_place import Remedy, cloned_input, cloned_result, remedies
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of

EXPLANATION = """
An in-place operation overwrites a tensor that autograd has saved for the backward pass.

`label.fill_()`, `x += y`, `x /= n`, `buffer[i] = y` and `inplace=True` are all fine until they
land on a saved tensor, such as the output of a ReLU or the target of a loss. gradfix uses the
out-of-place form, writes into a clone, or moves the write behind the backward pass:

      out = torch.relu(conv(x))
    - out += shortcut
    + out = out + shortcut

If another name or a view relies on seeing the change, the clone is made where the tensor is.
gradfix holds back when the operation does not save that tensor.
"""
WHY_IT_WORKS = "The backward pass now finds the saved tensor as the forward pass left it."


@rule("GF204", "inplace-on-saved", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for diagnosis in diagnoses(trace):
        writes = [
            fault
            for fault in diagnosis.failure.faults
            if isinstance(fault.cause, Write) and diagnosis.overwritten.intersection(fault.nodes)
        ]
        if writes:
            yield _report(diagnosis, writes)


def _report(diagnosis: Diagnosis, faults: list[Fault]) -> Report:
    """All the writes to one saved tensor are one fault: the first is merely met first."""
    trace, backward = diagnosis.trace, diagnosis.backward
    sites = {(node.term.node, node.term.by.node) for node in faults[0].nodes}
    nodes = {n for fault in faults for n in fault.nodes if (n.term.node, n.term.by.node) in sites}
    writes = {f.cause.term.node: f.cause for f in faults if not nodes.isdisjoint(f.nodes)}
    updates = {
        w.term
        for node in nodes
        for _, weight in (*node.layers, *node.weights)
        for w in weight.writes
    }
    changes = [write for write in writes.values() if isinstance(write, Write)]
    options = [
        list(remedies(trace, write, backward, changes_weights=write.term in updates))
        for write in changes
    ]
    choices = [*zip(*options, strict=False), *((r,) for r in _clones(trace, changes, nodes))]
    if updates.isdisjoint(write.term for write in changes):
        choices += [(remedy,) for remedy in _cloned_inputs(trace, changes, nodes)]
    candidates = [
        Candidate(
            chosen[0].description,
            tuple(remedy.edit for remedy in chosen),
            Promise.SAME_LOSSES,
            next((remedy.risk for remedy in chosen if remedy.risk), None),
        )
        for chosen in choices
    ]
    candidates.sort(key=lambda candidate: not candidate.is_safe)
    return Report(
        at=span_of(faults[0].cause.term),
        severity="error",
        message="this overwrites a tensor that a backward pass still needs",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=candidates,
        advice="Make a new tensor here instead, or make the change after the backward pass.",
        failure=diagnosis.failure,
        mends=nodes,
        has_own_cause=True,
    )


def _clones(trace: Trace, writes: list[Write], nodes: set[Node]) -> Iterator[Remedy]:
    """At a `detach` whose result is written to, or at the operation that saved its result."""
    written = [term for write in writes for term in terms_in(write.term.receiver)]
    savers = {node.term.node: node.term for node in nodes}
    makers = [term for term in written[:1] if effect_of(term) is Effect.DETACH]
    for maker in [*makers, *(savers.values() if len(savers) == 1 else ())]:
        is_result = all(write in trace.tensor(maker).writes for write in writes)
        if is_result and (remedy := cloned_result(maker)):
            yield remedy


def _cloned_inputs(trace: Trace, writes: list[Write], nodes: set[Node]) -> Iterator[Remedy]:
    """Not under a checkpoint, which would make its clone again after the write."""
    savers = {node.term.node: node.term for node in nodes}
    is_plain = len(savers) == 1 and not any(node.context for node in nodes)
    for saver in savers.values() if is_plain else ():
        if remedy := cloned_input(trace, saver, writes):
            yield remedy
