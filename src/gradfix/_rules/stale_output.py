from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis.crossings import crossings
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._repairs import cuts, postponing
from gradfix._repairs.narrowing import narrowed
from gradfix._repairs.recomputing import Recomputation, Recomputer
from gradfix._repairs.references import as_reference
from gradfix._repairs.renaming import renamings
from gradfix._repairs.uncaching import uncached
from gradfix._rewrite.edits import Relocate
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A loss reuses an output whose graph belongs to an earlier update.

That update has freed the graph, or stepped the weights that it saved, so the second backward pass
raises. If a fresh output stands unread beside the old one, gradfix reads that. Otherwise it
computes the output again, with its input attached or detached as this loss needs:

      score = discriminator(fake.detach())
      criterion(score, zeros).backward()
      d_optimizer.step()
    + score = discriminator(fake)
      criterion(score, ones).backward()
      g_optimizer.step()

If other code still reads the old value, the new one gets a name of its own. Rather than copy many
lines, gradfix moves the step, or confines the backward pass to its own network with `inputs`.

gradfix holds back when the old output serves only as a constant, or its graph is intact. The fix
is unsafe if the program raises only under some settings.
"""
WHY_IT_WORKS = "The loss now rests on an intact graph, built from the current weights."


@rule("GF103", "stale-output", Stage.REFRESH, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for diagnosis in diagnoses(trace):
        renames = [
            Candidate(
                f"Read `{r.fresh}` instead of `{r.stale}`",
                r.edits,
                Promise.NO_FAULT,
                diagnosis.risk_from_settings,
                at=r.edits[0].at,
            )
            for r in (renamings(diagnosis) if diagnosis.moment_is_past else ())
        ]
        if edit := uncached(diagnosis, diagnosis.failure.nodes):
            yield _cached(diagnosis, edit)
        nodes = _to_renew(diagnosis)
        if nodes or renames:
            yield _report(diagnosis, nodes, renames)


def _cached(diagnosis: Diagnosis, edit: Relocate) -> Report:
    nodes = diagnosis.failure.nodes
    fix = Candidate(
        "Compute it on every call", (edit,), Promise.NO_FAULT, diagnosis.risk_of_renewing
    )
    return Report(
        at=edit.statements[0].statement,
        severity="error",
        message="this is cached with a graph that an earlier backward pass has used up",
        story=stories.story_of(diagnosis.trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=[fix],
        advice="Compute this on every call, or cache it detached if it is a constant.",
        failure=diagnosis.failure,
        mends=nodes,
    )


def _to_renew(diagnosis: Diagnosis) -> set[Node]:
    trace, backward = diagnosis.trace, diagnosis.backward
    if diagnosis.outdated:
        is_elsewhere = diagnosis.hoisted_from or diagnosis.is_loss_early
        return diagnosis.outdated if diagnosis.follows_step and not is_elsewhere else set()
    if not diagnosis.needless or diagnosis.blocking_detaches:
        return diagnosis.needless
    links = crossings(trace, backward, diagnosis.needless, by_anyone=False)
    can_cut = any(cuts.Cutter(trace, backward, by_anyone=False).plans(links))
    is_shared = any(node.term.time < diagnosis.moment for node, _ in links)
    return diagnosis.needless if is_shared and not can_cut else set()


def _plans(recomputer: Recomputer) -> Iterator[Recomputation]:
    yield from recomputer.plans()
    if recomputer.links:  # no detach may fit, but a new graph can be gone through
        everything = recomputer.nodes | recomputer.diagnosis.needless
        yield from replace(recomputer, nodes=everything, with_needless=True).plans()


def _without_copies(diagnosis: Diagnosis) -> Iterator[Candidate]:
    if diagnosis.blocking_detaches:
        return
    if not diagnosis.outdated:
        if found := narrowed(diagnosis.trace, diagnosis.backward):
            description = f"Go backward only to `{found.network}`"
            yield Candidate(description, (found.edit,), Promise.SAME_PATHS, diagnosis.risk)
    elif diagnosis.moment_is_past and postponing.is_unnoticed(diagnosis):
        if removals := postponing.surplus_steps(diagnosis):
            description = "Step once, after both backward passes"
            yield Candidate(description, removals, Promise.NO_FAULT, diagnosis.risk)
        for move in postponing.postponements(diagnosis):
            yield Candidate(move.description, move.edits, Promise.SAME_LOSSES, diagnosis.risk)


def _report(diagnosis: Diagnosis, nodes: set[Node], renames: list[Candidate]) -> Report:
    trace, backward = diagnosis.trace, diagnosis.backward
    told = nodes or diagnosis.failure.nodes
    loop = None if diagnosis.outdated else diagnosis.hoisted_from
    recomputer = Recomputer(
        diagnosis, told, loop, () if diagnosis.outdated else diagnosis.blocking_detaches
    )
    name = stories.maker_of(
        trace, [n for n in recomputer.renewed if n.layers] or told, backward.term
    )[1]
    constants = [
        Candidate(f"Detach `{cut.what}`", cut.edits, Promise.SAME_LOSSES, diagnosis.risk)
        for cut in as_reference(diagnosis)
    ]
    plans = list(_plans(recomputer)) if nodes else []
    recomputes = [
        Candidate(
            f"Compute `{plan.what}` again",
            plan.edits,
            Promise.SAME_LOSSES,
            diagnosis.risk_of_renewing,
            consequences=stories.after_a_step(diagnosis),
        )
        for plan in plans
    ]
    shorter = list(_without_copies(diagnosis)) if plans and plans[0].is_bulky else []
    return Report(
        at=recomputer.use,
        severity="error",
        message=f"this reuses an output of `{name}` from an earlier update",
        story=stories.story_of(trace, diagnosis.failure, told),
        raises=stories.error_of(diagnosis.failure),
        candidates=[*renames, *constants, *shorter, *recomputes],
        advice=f"Run `{name}` again after the step, and use the new output here."
        if nodes
        else None,
        failure=diagnosis.failure,
        mends=nodes or None,
        diagram=stories.diagram_of(trace, backward, told, is_cut=False),
    )
