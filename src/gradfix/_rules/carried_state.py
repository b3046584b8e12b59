from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.carriers import Carry, is_updated_in_this_loop
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._diagnosis.statements import span_at
from gradfix._repairs.carrying import StateCutter
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A hidden state, memory, moving average or running loss takes its graph into the next iteration.

The next backward pass then runs into a graph that has been freed, and whose weights have been
stepped. Cut the state between two backward passes, never inside a forward pass that one loss
spans several times:

      output, hidden = rnn(window, hidden)
      criterion(output, target).backward()
      optimizer.step()
    + hidden = hidden.detach()

A bare `hidden.detach()` gets its missing assignment, and a running total of losses starts afresh.

gradfix holds back when the cut would stop a network from learning (see stale-output), and when no
step lies between the backward passes (see shared-graph). The fix is unsafe if the program raises
only under some settings.
"""
WHY_IT_WORKS = "The next iteration no longer reaches into the graph of the one before."


@rule("GF202", "carried-state", Stage.CARRY, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for diagnosis in diagnoses(trace):
        loop = diagnosis.carried_by
        if loop is None or not is_updated_in_this_loop(trace, diagnosis):
            continue
        carry = Carry(diagnosis, loop)
        if carry.is_recurrent:
            yield _report(diagnosis, carry)


def _report(diagnosis: Diagnosis, carry: Carry) -> Report:
    trace, backward = diagnosis.trace, diagnosis.backward
    nodes = diagnosis.outdated & carry.old
    risk = diagnosis.risk
    if any(c.is_distance and c.old.node.layers for c in diagnosis.comparisons):
        risk = "the loss sets this output against the next one, and then trains only the later"
    candidates = [
        Candidate(
            f"Start {names} afresh after each update"
            if is_reset
            else f"Detach {names} after each update",
            edits,
            Promise.NO_FAULT,
            risk,
        )
        for edits, names, is_reset in StateCutter(carry).plans()
    ]
    return Report(
        at=span_at(carry.carriers[0].by) if carry.carriers else span_of(backward.term),
        severity="error",
        message=f"{carry.names} takes its graph into the next iteration",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=list(dict.fromkeys(candidates)),
        advice=f"Detach {carry.names}, or start afresh, after each backward pass.",
        failure=diagnosis.failure,
        mends=nodes,
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=True),
    )
