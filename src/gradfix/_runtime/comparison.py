"""How far the gradients of two runs lie apart."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gradfix._runtime.run import Digest, Ending, Run, Step

# Summing the same float32 terms in another order moves a gradient by about 1e-7.
TOLERANCE = 1e-5
# A gradient that should be zero, as for a bias before a BatchNorm, holds nothing but rounding.
# So none is measured against less than this share of the whole step's norm.
_FLOOR = 1e-2
_TINY = 1e-17


@dataclass(frozen=True)
class Gap:
    step: Step
    size: float  # relative; 0 if equal bit for bit, and infinite if there is a `cause`
    cause: str | None = None


def gaps(one: Run, other: Run) -> list[Gap]:
    """One for each step compared, in order. `other` is the fixed run, or the repeated one."""
    is_cut = bool({one.ending, other.ending} & {Ending.TIMEOUT, Ending.FAILED})
    if one.ending is other.ending is Ending.STEPS:
        one, other = _in_shared_processes(one, other)
    found = list(_paired(*_main_steps(one, other), is_cut=is_cut))
    # One run may be stopped between a step and the update beside it.
    found += _paired(*_side_updates(one, other), is_cut=is_cut or one.ending is Ending.STEPS)
    return sorted(found, key=lambda gap: gap.step.number)


def first_difference(found: Sequence[Gap]) -> Gap | None:
    return next((gap for gap in found if gap.size > TOLERANCE), None)


def drift(run: Run) -> Step | None:
    """The first step at which one rank's replica gets other gradients than another's."""
    first: dict[int, Step] = {}
    for step in run.steps:
        own = replace(step, gradients=tuple(step.gradients[at] for at in step.replicated))
        other = first.setdefault(step.number, own) if step.replicated else own
        is_alike = (own.instance, own.replicated) == (other.instance, other.replicated)
        if other is not own and is_alike and own.is_finite and _gap(own, other).size > TOLERANCE:
            return step
    return None


def _in_shared_processes(*runs: Run) -> Iterator[Run]:
    """A run may be stopped before one of its processes has begun to train."""
    shared = set.intersection(*({step.process for step in run.steps} for run in runs))
    for run in runs:
        steps = tuple(step for step in run.steps if step.process in shared)
        yield replace(run, steps=steps or run.steps)


def _main_steps(*runs: Run) -> Iterator[list[Step]]:
    """Of a hand-written loop, take the gradients that its updates use: a fix may drop others."""
    in_place = any(leaf.updated for run in runs for step in run.steps for leaf in step.leaves)
    for run in runs:
        yield [
            step
            if step.optimizer
            else replace(
                step, gradients=tuple(x.digest for x in step.leaves if x.updated or not in_place)
            )
            for step in run.steps
        ]


def _side_updates(*runs: Run) -> Iterator[list[Step]]:
    """Only of tensors with gradients in both runs: an averaged copy is updated without any."""
    names = [{x.name for step in run.side_updates for x in step.leaves} for run in runs]
    shared = set.intersection(*names)
    for run in runs:
        steps = (
            replace(
                s, gradients=tuple(x.digest for x in s.leaves if x.updated and x.name in shared)
            )
            for s in run.side_updates
        )
        yield [step for step in steps if step.gradients]


def _paired(ones: Sequence[Step], others: Sequence[Step], *, is_cut: bool) -> Iterator[Gap]:
    for process in sorted({step.process for step in (*ones, *others)}):
        left, right = ([s for s in steps if s.process == process] for steps in (ones, others))
        yield from map(_gap, left, right)
        if len(left) != len(right) and not is_cut:
            extra = max(left, right, key=len)[min(len(left), len(right))]
            yield Gap(extra, math.inf, "only one of the runs makes it")


def _gap(one: Step, other: Step) -> Gap:
    if (one.optimizer, one.instance) != (other.optimizer, other.instance):
        return Gap(one, math.inf, "a different optimizer makes it")
    if [g is None for g in one.gradients] != [g is None for g in other.gradients]:
        return Gap(one, math.inf, "different parameters get a gradient")
    pairs = [(a, b) for a, b in zip(one.gradients, other.gradients, strict=True) if a and b]
    unequal = [(a, b) for a, b in pairs if not _is_equal(a, b)]
    if not all(math.isfinite(a.norm + b.norm) for a, b in unequal):
        return Gap(one, math.inf, "a gradient is not finite")
    floor = _FLOOR * math.hypot(*(a.norm for a, _ in pairs if math.isfinite(a.norm)))
    return Gap(one, max((_distance(a, b, floor) for a, b in unequal), default=0.0))


def _is_equal(one: Digest, other: Digest) -> bool:
    return one.checksum == other.checksum and (one == other or not math.isfinite(one.norm))


def _distance(one: Digest, other: Digest, floor: float) -> float:
    estimate = math.dist(one.sketch, other.sketch) / math.sqrt(len(one.sketch))
    apart = min(max(estimate, abs(one.norm - other.norm)), one.norm + other.norm)
    return max(apart / (max(one.norm, other.norm, floor) or 1.0), _TINY)
