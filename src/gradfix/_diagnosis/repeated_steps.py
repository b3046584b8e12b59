"""Finds an optimizer that steps again with no clear between, where its network is not seen."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Clear, GradientUse, Optimizer
from gradfix._autograd.trace import Trace, site_of
from gradfix._interp.values import Kind
from gradfix._torch.guesses.record import Belief


class Repeat(NamedTuple):
    earlier: Backward
    later: Backward
    step: GradientUse


def uncleared(trace: Trace) -> Iterator[Repeat]:
    """Only where no gradient is seen to arrive. Otherwise the arrivals tell more."""
    fed = {
        arrival.use.term.node
        for backward in trace.backwards
        for arrival in backward.arrivals
        if trace.is_plausible(arrival.guard)
    }
    earlier: dict[object, list[GradientUse]] = {}
    for step in trace.gradient_uses:
        if step.optimizer is None or step.term.node in fed:
            continue
        alike = earlier.setdefault((step.optimizer, site_of(step.term)), [])
        # One call is logged once for each object that its receiver may be.
        together = (s for s in reversed(alike) if trace.is_plausible(s.guard, step.guard))
        before = next(together, None)
        alike.append(step)
        if before is not None and (repeat := _repeat(trace, before, step)):
            fed.add(step.term.node)
            yield repeat


def _repeat(trace: Trace, before: GradientUse, step: GradientUse) -> Repeat | None:
    assert step.optimizer is not None
    earlier = trace.backwards_for(before)[-1:]
    later = [b for b in trace.backwards_for(step) if b.term.time > before.term.time][:1]
    if not earlier or not later or trace.is_assumed(before.term, step.term):
        return None
    first, second = earlier[0], later[0]
    if first.term.trip is None or step.optimizer.skips_batches or not first.weights:
        return None
    if not _leaves_clearing_to_callers(trace, step.optimizer):
        return None
    start, end = first.term.time, second.term.time
    if any(start < c.term.time < end and _may_clear(trace, c, step) for c in trace.clears):
        return None
    if _may_be_cleared_unseen(trace, step, start, end):
        return None
    is_sure = trace.can_happen(first.guard, before.guard, second.guard, step.guard)
    is_sure = is_sure and trace.suppose(Belief.REACHES, first.term)
    return Repeat(first, second, step) if is_sure else None


def _leaves_clearing_to_callers(trace: Trace, optimizer: Optimizer) -> bool:
    return optimizer.is_torch or "zero_grad" in trace.roles.used.get(optimizer.term, ())


def _may_clear(trace: Trace, clear: Clear, step: GradientUse) -> bool:
    """Another optimizer of torch's, with weights of its own, does not."""
    weights = [weight for _, weight in clear.weights]
    owners = {owner for weight in weights for owner in weight.owners}
    is_other = trace.is_optimizer(clear.term.receiver) and step.optimizer not in owners
    return not (is_other and weights and all(owner.is_torch for owner in owners))


def _may_be_cleared_unseen(trace: Trace, step: GradientUse, start: int, end: int) -> bool:
    calls = (t for t in trace.terms(Kind.CALL, Kind.METHOD, Kind.SKIPPED) if start < t.time < end)
    return any(
        (call.kind is Kind.SKIPPED and call.name)
        or not step.weights.keys().isdisjoint(weight for _, weight in trace.holdings.get(call, ()))
        for call in calls
        if trace.is_plausible(call.guard, step.guard) and call.is_statement
    )
