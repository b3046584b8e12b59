"""How well a run has followed each backward pass that it came to."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd import unknowns
from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace, span_of
from gradfix._interp import syntax
from gradfix._interp.functions import receiver_of
from gradfix._interp.records import Frame, Gap
from gradfix._interp.values import Instance, Kind, Term
from gradfix._source.span import Span
from gradfix._torch import spellings
from gradfix._torch.guesses.record import DECIDE_ONLY_FIXES, Belief
from gradfix._torch.libraries import trainer


class Followed(NamedTuple):
    gap: Gap | None  # that may hide a fault
    trains: tuple[str, ...]


def followed(trace: Trace) -> dict[Span, Followed]:
    """By the call that makes the pass or, where a trainer makes it, by the method that it runs."""
    by_site: dict[Span, list[Backward]] = {}
    steps = [frame for frame in trace.frames if _is_training_step(frame)]
    for backward in trace.backwards:
        by_site.setdefault(_site(backward.term, steps), []).append(backward)
    return {
        site: Followed(next(_gaps(trace, site, passes), None), _trained(trace, passes))
        for site, passes in by_site.items()
    }


def _site(made: Term, steps: Sequence[Frame]) -> Span:
    earlier = [frame for frame in steps if frame.start < made.time]
    if not isinstance(made.node, ast.Call):
        return _definition(earlier[-1]) if earlier else span_of(made)
    if syntax.last_name(made.node.func) == "training_step":  # through `super()`
        around = next(filter(_is_training_step, made.frame.stack()), None)
        return _definition(around) if around else span_of(made)
    is_driven = any(frame.call and frame.call.node is made.node for frame in earlier[-1:])
    return _definition(earlier[-1]) if is_driven else span_of(made)


def lookalikes(trace: Trace) -> set[Span]:
    """Calls of the project's own `backward`, and a `training_step` that the project calls."""
    found = set()
    for frame in trace.frames:
        call, name = frame.call and frame.call.node, frame.function and frame.function.name
        if isinstance(call, ast.Call) and frame.parent is not None and name:
            if name in spellings.BACKWARD_CALLS:
                found.add(Span.of(frame.parent.file.path, call))
            elif name == syntax.last_name(call.func) == "training_step":
                found.add(_definition(frame))
    return found


def _is_training_step(frame: Frame) -> bool:
    name = frame.function and frame.function.name
    if name == "compute_loss" and isinstance(owner := receiver_of(frame), Instance):
        return trainer.is_trainer(owner)
    return name == "training_step"


def _definition(frame: Frame) -> Span:
    assert frame.function is not None
    return Span.of(frame.file.path, frame.function.node)


def _gaps(trace: Trace, site: Span, passes: Sequence[Backward]) -> Iterator[Gap]:
    """The most telling first."""
    if trace.gap is not None:
        yield Gap(f"the program was analysed only in part: {trace.gap.reason}", trace.gap.at)
    for guess in unknowns.guesses_behind(trace, passes):
        if guess.belief is Belief.PICKS_ALIKE:
            yield Gap("which parameters are frozen here is not known", span_of(guess.subject))
        elif guess.belief is Belief.HOLDS_GIVEN:
            yield Gap("which parameters this optimizer gets is not known", span_of(guess.subject))
        elif guess.belief not in DECIDE_ONLY_FIXES:
            yield unknowns.gap_at(guess.subject)
    nodes = {node: None for backward in passes for node in backward.reach}
    yield from (unknowns.gap_at(node.term) for node in nodes if node.is_foreign)
    for escape in trace.exits:
        if escape.term.kind is Kind.SKIPPED and any(node in nodes for _, node in escape.sources):
            yield unknowns.gap_at(escape.term)
    yield from trace.once(_possible_passes)
    yield from _unproven_faults(trace, passes)
    if not passes[0].is_query:
        if not any(trace.is_plausible(guard) for b in passes for guard in b.weights.values()):
            yield Gap("its graph leads to no weights that are known", site)
        if not any(trace.is_plausible(a.guard) for b in passes for a in b.arrivals):
            yield Gap("no update that uses its gradients was seen", site)
    yield from _edits(trace, passes)
    loops = [[trip.loop for trip in b.term.trip.stack()] if b.term.trip else [] for b in passes]
    if trace.is_open and all(all(map(trace.is_repeated_by_assumption, each)) for each in loops):
        yield Gap("the code that calls it is not seen", site)
    if all(each and len(each[0].trips) < 2 and not each[0].is_exact for each in loops):
        yield Gap("its loop was followed for only one trip", site)
    if _is_seen_once_in_its_period(trace, passes):
        yield Gap("it is made on some trips of its loop, of which only one was followed", site)


def _edits(trace: Trace, passes: Sequence[Backward]) -> Iterator[Gap]:
    """What is always changed by hand, or by unseen code, may be cleared or may be left over."""
    clearing = {clear.term for clear in trace.clears}
    for backward in passes:
        for use in dict.fromkeys(a.use for a in backward.arrivals if a.use.is_unseen):
            is_always = not trace.is_plausible(backward.guard, use.guard ^ 1)
            if trace.is_plausible(backward.guard) and (is_always or use.term in clearing):
                yield Gap("its gradients may be changed or cleared here", span_of(use.term))


def _is_seen_once_in_its_period(trace: Trace, passes: Sequence[Backward]) -> bool:
    latest = (b.term.trip for b in passes if b.term.trip and trace.is_plausible(b.guard))
    trips = {trip for inner in latest for trip in inner.stack()}
    counts = Counter(t.loop for t in trips if t.loop.is_periodic and not t.loop.is_exact)
    return max(counts.values(), default=0) == 1


def _possible_passes(trace: Trace) -> list[Gap]:
    """A graph that no pass in sight runs is given to unseen code, which may go backward itself."""
    calls = (node for node in trace.nodes if node.term in trace.guesses.relied_on)
    return [
        unknowns.gap_at(node.term)
        for node in calls
        if node.term.is_statement
        if any(trace.is_plausible(e.guard) and e.node not in trace.reached for e in node.parents)
    ][:1]


def _unproven_faults(trace: Trace, passes: Sequence[Backward]) -> Iterator[Gap]:
    doubtful = [f.cause.term for f in trace.faults if f.backward in passes and trace.is_doubtful(f)]
    for cause in (*doubtful, *(backward.suspect for backward in passes)):
        if cause is not None:
            yield Gap(
                "whether this spoils its graph could not be decided", unknowns.place_of(cause)
            )


def _trained(trace: Trace, passes: Sequence[Backward]) -> tuple[str, ...]:
    """Each network by the call that stands nearest to the pass."""
    names: dict[Weight, str] = {}
    for backward in trace.first_of_each(b for b in passes if trace.trained_by(b)):
        trained = trace.trained_by(backward)
        for node in sorted(backward.reach, key=lambda node: (node.term.frame.depth, node.order)):
            new = [w for _, w in node.weights if w in trained and w not in names]
            for weight in new:
                is_alone = not weight.is_network and not any(
                    f.callee for f in node.term.frame.stack()
                )
                own = trace.name_of(weight) if is_alone else ""
                names[weight] = own or trace.call_of(node, backward.term)[1]
    return tuple(dict.fromkeys(names.values()))
