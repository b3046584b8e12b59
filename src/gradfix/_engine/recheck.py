"""Compares a run of the patched source with the run before, and says what a fix would break."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._autograd.summary import Occurrence, Summary
from gradfix._engine.analysis import Proposal
from gradfix._rewrite.edits import StatementEdit
from gradfix._rules.model import Candidate, Promise

Attempt = tuple[Proposal, Candidate]
_ORDER = list(Promise)  # from strictest to loosest


def objection(before: Summary, after: Summary, attempts: Sequence[Attempt]) -> str | None:
    if after.gap != before.gap:
        return "the patched program could not be analysed in full"
    if after.unbound - before.unbound:
        return "a name would not be defined there"
    if after.faults - before.faults:
        return "another backward pass would then raise"
    for _, refusal in sorted(after.refusals - before.refusals):
        return refusal
    for proposal, _ in attempts:
        answered = proposal.may_mend & before.faults
        if proposal.mends & after.faults or (answered and answered <= after.faults):
            return "the backward pass would still raise"
    # A call of `autograd.grad` is a part of the forward pass, and may be repeated with it.
    repeatable = before.queries if _moves_code(attempts) else set()
    if not any(isinstance(edit, StatementEdit) for _, c in attempts for edit in c.edits):
        repeatable = {site for site, _ in before.losses}  # a loop is followed for one more trip
    added = {site for site, _ in after.losses.keys() - before.losses.keys()} - repeatable
    if added or before.losses.keys() - after.losses.keys():
        is_meant = all(candidate.promise is Promise.NO_FAULT for _, candidate in attempts)
        return None if is_meant else "other backward passes would run"
    promises = {occurrence: _promise(occurrence, attempts) for occurrence in before.losses}
    for occurrence, promise in promises.items():
        if promise in _ORDER[:3] and before.losses[occurrence] != after.losses[occurrence]:
            return "a loss would be computed differently"
        if not _is_assured(before.assurances[occurrence], after.assurances[occurrence]):
            return "a loss or an input of `autograd.grad` would be left without a graph"
    only_saves_work = all(candidate.promise is Promise.SAME_GRADIENTS for _, candidate in attempts)
    if only_saves_work and before.exposed - after.exposed:
        return "code that is not seen may need that part of the graph"
    return _lost(before, after, promises) or _gained(before, after, promises)


def _promise(occurrence: Occurrence, attempts: Sequence[Attempt]) -> Promise:
    """A fix may change only the backward passes that it is about."""
    promises = [
        candidate.promise
        for proposal, candidate in attempts
        if occurrence[0] in proposal.related_passes or not proposal.related_passes or candidate.risk
    ]
    is_mended = any(occurrence[0] == proposal.failing for proposal, _ in attempts)
    may_shift = _moves_code(attempts) and not is_mended
    is_loose = any(candidate.promise is Promise.NO_FAULT for _, candidate in attempts)
    shifted = Promise.SAME_STEPS if is_loose else Promise.SAME_LOSSES
    elsewhere = shifted if may_shift else Promise.SAME_GRADIENTS
    return max([elsewhere, *promises], key=_ORDER.index)


def _moves_code(attempts: Sequence[Attempt]) -> bool:
    return any(candidate.promise in _ORDER[2:] for _, candidate in attempts)


def _is_assured(before: Sequence[tuple[bool, ...]], after: Sequence[tuple[bool, ...]]) -> bool:
    if len(before) != len(after):
        return all(any(entry) for entry in after)
    return all(
        now or not was
        for old, new in zip(before, after, strict=True)
        for was, now in zip(old, new, strict=True)
    )


def _lost(before: Summary, after: Summary, promises: dict[Occurrence, Promise]) -> str | None:
    for key, old in before.deliveries.items():
        promise, new = promises[key[0]], after.deliveries.get(key)
        if promise is Promise.SAME_GRADIENTS and new != old:
            return "a step, or a reader of `.grad`, would get other gradients"
        if not old.is_meant or promise is Promise.NO_FAULT:
            continue
        if new is None or not new.is_plausible:
            return "a step would lose a loss that is meant for it"
        if promise is Promise.SAME_PATHS and new.paths != old.paths:
            return "a step would lose a part of a loss that is meant for it"
    return None


def _gained(before: Summary, after: Summary, promises: dict[Occurrence, Promise]) -> str | None:
    known = {(key[0][0], *key[1:]) for key, old in before.deliveries.items() if old.is_plausible}
    updates = {step for _, step in before.meant}
    for key, new in after.deliveries.items():
        (site, _), step, weight = key
        if promises.get(key[0]) is Promise.SAME_GRADIENTS and key not in before.deliveries:
            return "a step, or a reader of `.grad`, would get other gradients"
        is_new = new.is_plausible and (site, step, weight) not in known
        if is_new and step in updates and (site, step) not in before.meant:
            return "a step would get gradients from a loss that is not meant for it"
    return None
