from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._diagnosis.failures import Diagnosis, diagnoses, failing_use
from gradfix._repairs import postponing
from gradfix._repairs.recomputing import Recomputation, Recomputer
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
An optimizer steps between a forward pass and a backward pass that needs the old weights.

Before PyTorch 1.5 this gave wrong gradients in silence; now it raises. gradfix prefers to compute
the later loss after the step:

      d_loss = criterion(discriminator(fake.detach()), zeros)
    - g_loss = criterion(discriminator(fake), ones)
      d_loss.backward()
      d_optimizer.step()
    + g_loss = criterion(discriminator(fake), ones)
      g_loss.backward()
      g_optimizer.step()

Where that cannot be done, it moves the step, or its whole update, behind the backward pass, but
only if no gradient leaks: merely postponing the discriminator's step would add the generator's
loss to it. A step that stands before its own backward pass is moved in any case, and one that the
same optimizer repeats, with no clear between, is dropped. The fix is unsafe if the program raises
only under some settings.
"""
WHY_IT_WORKS = "The weights no longer change between a forward pass and its backward pass."


@rule("GF201", "early-step", Stage.REFRESH, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for diagnosis in diagnoses(trace):
        if not diagnosis.outdated or not diagnosis.failure.steps:
            continue
        candidates = list(_candidates(diagnosis))
        if candidates or (diagnosis.is_loss_early and not diagnosis.hoisted_from):
            yield _report(diagnosis, candidates)


def _candidates(diagnosis: Diagnosis) -> Iterator[Candidate]:
    promise, risk = Promise.SAME_LOSSES, diagnosis.risk
    if diagnosis.hoisted_from is not None:
        if behind := postponing.out_of_loop(diagnosis, diagnosis.hoisted_from):
            yield Candidate("Step once, after the loop", (behind,), promise, risk)
        return
    if removals := postponing.surplus_steps(diagnosis):
        yield Candidate("Step once, after both backward passes", removals, Promise.NO_FAULT, risk)
    plans = (
        list(Recomputer(diagnosis, diagnosis.outdated).plans()) if diagnosis.is_loss_early else []
    )
    best = [] if diagnosis.steps_before_own_pass else [plan for plan in plans if plan.is_lean]
    best = [plan for plan in best if not (plan.is_bulky and postponing.is_unnoticed(diagnosis))]
    yield from _recomputed(diagnosis, best)
    for move in postponing.postponements(diagnosis):
        joins_its_step = diagnosis.is_own_step_early and not move.is_whole_update
        own_risk = diagnosis.risk_from_settings if joins_its_step else risk
        yield Candidate(move.description, move.edits, promise, own_risk)
    yield from _recomputed(diagnosis, [plan for plan in plans if plan not in best])


def _recomputed(diagnosis: Diagnosis, plans: list[Recomputation]) -> Iterator[Candidate]:
    for plan in plans:
        description = f"Compute `{plan.what}` after the step"
        yield Candidate(
            description,
            plan.edits,
            Promise.SAME_LOSSES,
            diagnosis.risk,
            consequences=stories.after_a_step(diagnosis),
        )


def _report(diagnosis: Diagnosis, candidates: list[Candidate]) -> Report:
    trace, backward, nodes = diagnosis.trace, diagnosis.backward, diagnosis.outdated
    name = stories.maker_of(trace, nodes, backward.term)[1]
    return Report(
        at=failing_use(diagnosis),
        severity="error",
        message=f"`{name}` is stepped before this backward pass has gone through it",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=candidates,
        advice="Compute this loss after the step, or step only after this backward pass.",
        failure=diagnosis.failure,
        mends=nodes,
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=False),
    )
