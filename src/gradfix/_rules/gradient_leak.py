from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._autograd.graph import Arrival, Backward, GradientUse
from gradfix._autograd.trace import Trace, site_of, span_of
from gradfix._diagnosis import updates
from gradfix._diagnosis.crossings import crossings
from gradfix._diagnosis.mentions import mentions
from gradfix._diagnosis.repeated_steps import uncleared
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._repairs import cuts
from gradfix._repairs.clearing import clears_for
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._torch.guesses.record import Belief

EXPLANATION = """
A step also applies gradients that another loss, or an earlier iteration, left behind.

Nothing raises. In a GAN, the generator's loss fills the discriminator's `.grad` too, and unless
that is cleared the discriminator is trained to be fooled. Clear just before the step's own loss:

      g_loss.backward()
      g_optimizer.step()
    + d_optimizer.zero_grad()
      d_loss.backward()
      d_optimizer.step()

Deliberate accumulation is no fault: gradients of several batches for one step, or of several
tasks for a shared trunk. gradfix also holds back when the program edits `.grad` on the
way, uses a gradient reversal, or hands the optimizer to code that it cannot see. The fix changes
a running program's numbers, so it is always unsafe.
"""
WHY_IT_WORKS = "The step now applies only the gradients of the loss that is meant for it."


@rule("GF301", "gradient-leak", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    if updates.has_step_hook(trace):
        return
    if trace.gap or any(mention.term.name == "zero_grad" for mention in mentions(trace)):
        return
    seen: set[object] = set()
    for backward in trace.backwards:
        for step, arrival in _strays(trace, backward).items():
            site = (
                site_of(step.term)
                if step.optimizer
                else step.term.by.outer and step.term.by.outer.node
            )
            own = trace.backwards_for(step)
            if site in seen or not own or not (problem := _problem(trace, arrival, own)):
                continue
            if _is_certain(trace, arrival):
                seen.add(site)
                yield _report(trace, arrival, own[0], problem)
    for earlier, later, step in uncleared(trace):
        if site_of(step.term) not in seen:
            seen.add(site_of(step.term))
            arrival = Arrival(earlier, step, next(iter(earlier.weights)), step.guard)
            yield _report(trace, arrival, later, "gradients of earlier iterations")


def _strays(trace: Trace, backward: Backward) -> dict[GradientUse, Arrival]:
    """The updates that get its gradients on a path on which it is not meant for them."""
    return {
        arrival.use: arrival
        for arrival in backward.arrivals
        if trace.is_plausible(arrival.guard, backward.meant_for.get(arrival.use, 0) ^ 1)
        if arrival.use.updates
        if not trace.is_assumed(backward.term, arrival.use.term) or _is_forgotten(trace, arrival)
        if arrival.use.optimizer is None or arrival.weight.is_network or arrival.weight.owners
    }


def _is_certain(trace: Trace, arrival: Arrival) -> bool:
    """Accelerate skips a clear unless it synchronises, and a test may well keep in time with it."""
    backward, step = arrival.backward, arrival.use
    clears = [
        clear
        for clear in trace.clears
        if backward.term.time < clear.term.time < step.term.time
        if any(weight is arrival.weight for _, weight in clear.weights)
    ]
    if not any(clear.term.name in ("zero_grad", "zero_") for clear in clears):
        earlier = (a for a in backward.arrivals if a.use.term.time < step.term.time)
        if any(site_of(a.use.term) == site_of(step.term) for a in earlier):
            return True  # one step runs twice, and no condition decides about a clear between
    if (
        step.optimizer
        and step.optimizer.skips_batches
        and any(
            _has_own_test(clear.term.by) and trace.is_plausible(clear.term.guard, arrival.guard)
            for clear in clears
        )
    ):
        return False
    asked = _calls_in_tests(step.term.by)
    if any(not asked.isdisjoint(_calls_in_tests(clear.term.by)) for clear in clears):
        return False  # one question decides about both, though each answer counts as a new one
    return trace.can_happen(arrival.guard, backward.meant_for.get(step, 0) ^ 1)


def _calls_in_tests(statement: Execution) -> set[str]:
    around = (e.node for caller in statement.stack() for e in caller.nesting())
    tests = (node.test for node in around if isinstance(node, ast.If))
    calls = (n for test in tests for n in syntax.walk(test) if isinstance(n, ast.Call))
    return {ast.unparse(call) for call in calls if syntax.last_name(call.func) != "len"}


def _has_own_test(statement: Execution) -> bool:
    tests = (e.node.test for e in statement.nesting() if isinstance(e.node, ast.If) and e.trip)
    return any("sync_gradients" not in syntax.mentioned_names(test) for test in tests)


def _is_forgotten(trace: Trace, arrival: Arrival) -> bool:
    """A method that clears for one optimizer hardly leaves another to its callers."""
    step = arrival.use.term
    is_clearing = arrival.use.optimizer is not None and any(
        clear.term.frame is step.frame and trace.is_optimizer(clear.term.receiver)
        for clear in trace.clears
        if all(
            weight is not arrival.weight or not trace.is_plausible(g) for g, weight in clear.weights
        )
    )
    return is_clearing and trace.suppose(Belief.NOT_CLEARED, step)


def _problem(trace: Trace, arrival: Arrival, own: list[Backward]) -> str | None:
    backward, step = arrival.backward, arrival.use
    own = [b for b in own if b.term.time > backward.term.time and arrival.weight in b.weights]
    if not any(trace.is_plausible(b.meant_for[step], arrival.guard) for b in own):
        return None  # with no loss of its own, the step lives on these gradients
    earlier = [
        other.use
        for other in backward.arrivals
        if other.weight is arrival.weight and other.use.term.time < step.term.time
        if trace.is_plausible(other.guard, arrival.guard)
    ]
    unedited = [other.guard ^ 1 for other in earlier if other.is_unseen]
    if step.optimizer and not trace.is_plausible(arrival.guard, *unedited):
        return None  # the program edits them on the way
    if any(other.updates and site_of(other.term) == site_of(step.term) for other in earlier):
        return "gradients of earlier iterations"
    if any(not other.updates for other in earlier) and step.optimizer is None:
        return None
    if any(other.optimizer is step.optimizer is not None for other in earlier):
        return "gradients that it has applied before"
    if step.optimizer and _only_perturbs(backward, step):
        return None
    if any(trace.are_opposed(_at_work(trace, backward), other) for other in own):
        return "gradients of a loss that is meant for another network"
    return None


def _only_perturbs(backward: Backward, step: GradientUse) -> bool:
    """A change by hand to weights that this optimizer trains, as in an attack, is no rival."""
    return bool(backward.meant_for) and all(
        use.optimizer is None and use.weights.keys() <= step.weights.keys()
        for use in backward.meant_for
    )


def _at_work(trace: Trace, backward: Backward) -> Backward:
    """This pass on a trip on which it trains something: on others, its own step may be skipped."""
    site = site_of(backward.term)
    alike = (b for b in (backward, *trace.backwards) if site_of(b.term) == site)
    return next((b for b in alike if trace.trained_by(b)), backward)


def _detaches(trace: Trace, arrival: Arrival) -> Iterator[cuts.Cut]:
    backward = _at_work(trace, arrival.backward)
    nodes = {n for n in backward.reach if any(w in arrival.use.weights for _, w in n.weights)}
    if links := crossings(trace, backward, nodes, by_anyone=False):
        yield from cuts.Cutter(trace, backward, by_anyone=False).plans(links)


def _report(trace: Trace, arrival: Arrival, own: Backward, problem: str) -> Report:
    risk = "the step no longer gets those gradients, which changes the training"
    candidates = [
        Candidate("Clear the gradients", edits, Promise.SAME_LOSSES, risk)
        for edits in clears_for(trace, arrival.use, own)
    ]
    advice = "Clear the gradients before the backward pass that is meant for this step."
    if arrival.use.optimizer is not None and arrival.use.optimizer.skips_batches:
        # Its clears are skipped along with its steps, so only a cut keeps the other loss out.
        advice = "Keep the other loss away from these weights: detach its input, or freeze them."
        candidates = [
            Candidate(f"Detach `{cut.what}`", cut.edits, Promise.SAME_PATHS, risk)
            for cut in _detaches(trace, arrival)
        ]
    return Report(
        at=span_of(arrival.use.term),
        severity="error",
        message=f"this step also applies {problem}",
        story=[
            (span_of(arrival.backward.term), "this backward pass leaves gradients"),
            (span_of(arrival.use.term), "nothing has cleared them when this step applies them"),
        ],
        candidates=candidates,
        advice=advice,
        backwards=[arrival.backward, own],
    )
