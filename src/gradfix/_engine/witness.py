"""Holds what the rules say of a run against what they say of it without guesses."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gradfix._autograd import unknowns
from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace
from gradfix._rules.model import Candidate, HoldBack, Report, Rule
from gradfix._torch.guesses.record import DECIDE_ONLY_FIXES, SHAPE_THE_RUN, Belief, Guess

_MOST_LISTED = 6
# A crash needs a graph that is there; what else may be there, or be kept, cannot undo it.
_IDLE_IN_A_CRASH = (Belief.NO_GRAPH, Belief.ONLY_READS, Belief.NO_LEFTOVERS)


class Witness:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._guesses = list(trace.guesses.made.values())
        self._is_excerpt = bool(self._guesses) and unknowns.is_excerpt(trace)
        self._proven: list[tuple[Rule, Report]] = []
        self._vetoed: set[object] = set()

    @property
    def has_doubts(self) -> bool:
        return bool(self._guesses) and not self._is_excerpt

    @property
    def sentences(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(unknowns.sentence, self._guesses)))

    def hear(self, answers: Iterable[tuple[Rule, Report | HoldBack]]) -> None:
        for rule, answer in answers:
            if isinstance(answer, Report):
                self._proven.append((rule, answer))
            else:
                self._vetoed.add((rule.code, answer.at))

    def bearing_on(self, report: Report) -> list[Guess]:
        passes = list(report.backwards)
        if report.failure is not None:
            causes = (fault.cause for fault in report.failure.faults)
            passes += [report.failure.backward, *(c for c in causes if isinstance(c, Backward))]
        near = unknowns.guesses_behind(self._trace, passes, report.terms)
        if report.failure is not None:
            return [guess for guess in near if guess.belief not in _IDLE_IN_A_CRASH] or near
        if not passes and report.severity == "warning":
            return [guess for guess in near if guess.belief is not Belief.NO_GRAPH] or near
        return near

    def worded(self, guesses: Sequence[Guess]) -> tuple[str, ...]:
        ranked = sorted(guesses, key=lambda guess: guess.belief is Belief.OWN_WEIGHTS)
        return shortened(list(dict.fromkeys(map(unknowns.sentence, ranked))))

    def judged(self, rule: Rule, report: Report, near: Sequence[Guess]) -> Report:
        """The report with the guesses that it rests on, and each fix with those that it does."""
        if not self.has_doubts:
            return replace(report, assumptions=self.worded(near))
        twins = [
            other
            for own, other in self._proven
            if own is rule and (other.severity, other.raises) == (report.severity, report.raises)
            if (rule.code, other.at) not in self._vetoed
        ]
        guesses = self.worded(near or self._guesses)
        unprovable = [guess for guess in self._guesses if guess.belief in SHAPE_THE_RUN]
        if all(candidate.is_same_run for candidate in report.candidates) and report.candidates:
            unprovable = []

        def confirmed(candidate: Candidate) -> Candidate:
            alike = (c for twin in twins for c in twin.candidates if c.edits == candidate.edits)
            is_proven = any(other.is_safe or not candidate.is_safe for other in alike)
            return replace(candidate, unconfirmed=self.worded(unprovable) if is_proven else guesses)

        assumptions = guesses
        if any(twin.at == report.at or twin.story == report.story != () for twin in twins):
            # That a program trains wrongly rests on all of it, not only on what the rule looked at.
            is_silent = report.severity == "error" and report.raises is None
            hiding = [guess for guess in near if guess.belief not in DECIDE_ONLY_FIXES]
            assumptions = self.worded(hiding if is_silent else unprovable)
        candidates = list(map(confirmed, report.candidates))
        return replace(report, assumptions=assumptions, candidates=candidates)


def shortened(sentences: Sequence[str]) -> tuple[str, ...]:
    if len(sentences) <= _MOST_LISTED:
        return tuple(sentences)
    rest = len(sentences) - _MOST_LISTED + 1
    return (*sentences[: _MOST_LISTED - 1], f"{rest} more guesses of these kinds are right")
