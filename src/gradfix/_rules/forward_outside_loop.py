from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis.failures import Diagnosis, diagnoses
from gradfix._repairs import postponing
from gradfix._repairs.recomputing import Recomputer
from gradfix._repairs.references import as_reference
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A forward pass runs once, above a loop that goes back through it on every trip.

The first backward pass frees the graph, and the first step makes it out of date, so the second
trip raises. `retain_graph=True` only swaps one error for the other. Run the forward pass, with
the noise that is drawn for it, inside the loop:

    - noise = torch.randn(64, 100)
    - fake = generator(noise)
      for real in loader:
    +     noise = torch.randn(64, 100)
    +     fake = generator(noise)
          distance(fake, real).backward()
          optimizer.step()

The statements are copied instead of moved if their value is read before the loop, or after a
loop that may be empty. Noise that is optimised, read elsewhere or named as fixed stays. An old
output that is only set against its own fresh twin, as in PPO's ratio, is detached instead.

gradfix holds back when the loop only accumulates gradients (see shared-graph) or steps another
network (see missing-detach). The fix is unsafe if the program raises only under some settings.
"""
WHY_IT_WORKS = "No trip of the loop goes back through a graph that an earlier trip has used up."
_FROM_CONSTRUCTOR = (
    "Let the constructor keep the weights, in a list and not a generator, "
    "and compute this from them on every trip of the loop."
)


@rule("GF102", "forward-outside-loop", Stage.REFRESH, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for diagnosis in diagnoses(trace):
        loop = diagnosis.hoisted_from
        if loop is None or not diagnosis.outdated or not diagnosis.follows_step:
            continue
        if postponing.out_of_loop(diagnosis, loop):
            continue  # the step is what stands in the wrong place: see early-step
        yield _report(diagnosis)


def _is_penalty_from_constructor(node: Node) -> bool:
    functions = (frame.function for frame in node.term.frame.stack())
    return not node.layers and any(f is not None and f.name == "__init__" for f in functions)


def _report(diagnosis: Diagnosis) -> Report:
    trace, backward, nodes = diagnosis.trace, diagnosis.backward, diagnosis.outdated
    recomputer = Recomputer(diagnosis, nodes, diagnosis.hoisted_from)
    name = stories.maker_of(trace, nodes, backward.term)[1]
    candidates = [
        Candidate(f"Detach `{cut.what}`", cut.edits, Promise.SAME_LOSSES, diagnosis.risk)
        for cut in as_reference(diagnosis)
    ]
    candidates += [
        Candidate(
            f"{'Move' if plan.is_move else 'Repeat'} the computation of `{plan.what}` "
            f"{'into' if plan.is_move else 'in'} the loop",
            plan.edits,
            Promise.SAME_STEPS if plan.edits_a_network else Promise.SAME_LOSSES,
            diagnosis.risk_of_renewing,
            consequences=stories.after_a_step(diagnosis),
        )
        for plan in recomputer.plans()
    ]
    return Report(
        at=recomputer.use,
        severity="error",
        message=f"`{name}` runs once, but every trip of this loop goes back through it",
        story=stories.story_of(trace, diagnosis.failure, nodes),
        raises=stories.error_of(diagnosis.failure),
        candidates=candidates,
        advice=_FROM_CONSTRUCTOR
        if all(map(_is_penalty_from_constructor, nodes))
        else f"Compute `{name}` anew on every trip of the loop.",
        failure=diagnosis.failure,
        mends=nodes,
        diagram=stories.diagram_of(trace, backward, nodes, is_cut=False),
    )
