"""Settles the fixes for one group of files: stage by stage, each only after its re-check."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from gradfix._engine.analysis import Analysis, Key, Proposal, Run, analyse, function_key
from gradfix._engine.draft import Draft
from gradfix._engine.recheck import Attempt, objection
from gradfix._engine.witness import shortened
from gradfix._interp import syntax
from gradfix._interp.entries import Entry
from gradfix._rewrite.edits import Detach, Edit, Relocate, StatementEdit
from gradfix._rewrite.errors import RewriteError
from gradfix._rules.catalog import RULES
from gradfix._rules.model import Candidate, Stage
from gradfix._source.span import Span

_MOST_ROUNDS = 200
_MOST_CANDIDATES = 7
_MOST_FIXES_AT_ONE_PLACE = 3
_FEW = 8  # findings whose fixes are re-checked one by one, if they share a graph


@dataclass(eq=False)
class Verdict:
    """What became of one proposal."""

    proposal: Proposal
    at: Span
    candidate: Candidate | None = None  # the first that passed the re-check
    base: Draft | None = None  # the draft that its candidates were tried on
    is_included: bool = False
    requires: list[Verdict] = field(default_factory=list)
    objection: str | None = None


class Doubt(NamedTuple):
    risk: str | None = None
    guesses: tuple[str, ...] = ()


class Policy(NamedTuple):
    is_editable: Callable[[Path], bool]
    is_wanted: Callable[[Verdict], bool]  # whether a fix that passed is to be made
    may_be_differentiated: Callable[[Path, str], bool]  # a function, by code that is not analysed
    is_trusted: Callable[[Proposal], bool]  # whether a run is to settle its guesses


class Planner:
    def __init__(self, draft: Draft, analyses: dict[Entry, Analysis], policy: Policy) -> None:
        self.draft = self._first_draft = draft
        self.analyses = analyses
        self._policy = policy
        self._doubted: dict[tuple[Key, str], Doubt] = {}  # by the fix's description
        self._first = {proposal.key: proposal for proposal in self._proposals()}
        self._included: list[Verdict] = []
        self._alike_drafts = [draft]  # since the last fix that changed what a run does
        self._settled: dict[Key, Verdict] = {}  # passed but not made, or with no fix that passes
        self._tried: dict[Key, int] = {}
        self._times_made: Counter[Key] = Counter()
        self.withheld: list[Verdict] = []  # worth a word only with a fix, and none passed

    def settle(self) -> list[Verdict]:
        for _ in range(_MOST_ROUNDS + 2 * len(self._first)):
            batch = self._next_batch() or self._second_chances()
            if not batch:
                break
            self._attempt(batch)
        return [*self._included, *self._left()]

    def _second_chances(self) -> list[Attempt]:
        """A fix that failed may pass after later ones, and must not be left to a second run."""
        for key, verdict in list(self._settled.items()):
            if verdict.objection and verdict.base not in self._alike_drafts:
                del self._settled[key], self._tried[key]
        return self._next_batch()

    def _proposals(self) -> list[Proposal]:
        """One for each place, from the entry point that asks for the most care."""
        vetoed = {key for analysis in self.analyses.values() for key in analysis.vetoes}
        merged: dict[Key, Proposal] = {}
        for analysis in self.analyses.values():
            for proposal in analysis.proposals:
                known = merged.get(proposal.key)
                if known is not None:
                    proposal = _joined(known, proposal)
                if proposal.key not in vetoed:
                    merged[proposal.key] = proposal
        return sorted(map(self._with_trust, map(self._with_doubts, merged.values())), key=_rank)

    def _with_doubts(self, proposal: Proposal) -> Proposal:
        """What a re-check has cast doubt on stays unsafe."""
        doubts = [
            self._doubted.get((proposal.key, c.description)) for c in proposal.report.candidates
        ]
        if not any(doubts):
            return proposal
        candidates = [
            replace(c, risk=c.risk or doubt.risk, unconfirmed=c.unconfirmed or doubt.guesses)
            if doubt
            else c
            for c, doubt in zip(proposal.report.candidates, doubts, strict=True)
        ]
        return replace(proposal, report=replace(proposal.report, candidates=candidates))

    def _with_trust(self, proposal: Proposal) -> Proposal:
        report = proposal.report
        guesses = next((c.unconfirmed for c in report.candidates if c.unconfirmed), ())
        if not guesses or not self._policy.is_trusted(proposal):
            return proposal
        candidates = [c if c.risk else replace(c, unconfirmed=()) for c in report.candidates]
        return replace(proposal, report=replace(report, candidates=candidates, assumptions=guesses))

    def _is_claimed(self, proposal: Proposal) -> bool:
        """Whether its failure already has a fix, which the user does not want made."""
        return any(
            verdict.candidate is not None and verdict.proposal.broken & proposal.broken
            for verdict in self._settled.values()
        )

    def _next_batch(self) -> list[Attempt]:
        batch: list[Attempt] = []
        taken: set[Hashable] = set()
        proposals = self._proposals()
        is_crowd = len(proposals) > _FEW
        for proposal in proposals:
            key, candidates = proposal.key, proposal.report.candidates[:_MOST_CANDIDATES]
            if key in self._settled or not candidates or self._is_claimed(proposal):
                continue
            if self._times_made[key] >= _MOST_FIXES_AT_ONE_PLACE:
                candidates = ()  # another rule keeps undoing it
            index = self._tried.get(key, 0)
            if index >= len(candidates):
                self._settled.setdefault(key, Verdict(proposal, proposal.report.at))
                continue
            is_tidy = _stage(proposal) is Stage.TIDY and candidates[index].is_safe
            if batch and (_stage(proposal), is_tidy) != (_stage(batch[0][0]), _is_tidy(batch[0])):
                continue
            attempt = proposal, candidates[index]
            is_alike = is_crowd and bool(batch) and all(_are_apart(attempt, a) for a in batch)
            if is_tidy or is_alike or taken.isdisjoint(proposal.related_passes):
                batch.append(attempt)
            taken |= proposal.related_passes
        wanted = [attempt for attempt in batch if self._policy.is_wanted(self._verdict(attempt))]
        return wanted or batch

    def _verdict(self, attempt: Attempt) -> Verdict:
        proposal, candidate = attempt
        at = proposal.shown_at[proposal.report.candidates.index(candidate)]
        return Verdict(proposal, at, candidate, self.draft)

    def _attempt(self, batch: Sequence[Attempt]) -> bool:
        """Try the fixes together; failing that, by halves. Says whether the draft has changed."""
        outcome = self._recheck(batch)
        if not isinstance(outcome, str | Doubt):
            return self._accept(batch, *outcome)
        if len(batch) > 1:
            half = len(batch) // 2
            return self._attempt(batch[:half]) or self._attempt(batch[half:])
        proposal, candidate = batch[0]
        if isinstance(outcome, Doubt):  # it is tried again, as an unsafe fix
            self._doubted[proposal.key, candidate.description] = outcome
            return False
        self._tried[proposal.key] = self._tried.get(proposal.key, 0) + 1
        if self._tried[proposal.key] >= len(proposal.report.candidates[:_MOST_CANDIDATES]):
            failed = Verdict(proposal, proposal.report.at, None, self.draft, objection=outcome)
            self._settled[proposal.key] = failed
        return False

    def _recheck(
        self, batch: Sequence[Attempt]
    ) -> tuple[Draft, dict[Entry, Analysis]] | str | Doubt:
        edits = [edit for _, candidate in batch for edit in candidate.edits]
        if not all(self._policy.is_editable(edit.at.path) for edit in edits):
            return "the fix would change a file that is not being checked"
        for at in (edit.at for edit in edits if isinstance(edit, Detach)):
            function = self._function_at(at)
            if function and self._policy.may_be_differentiated(at.path, function.name):
                return f"other code may take gradients through `{function.name}`"
        try:
            draft = self.draft.edited(edits)
        except RewriteError as error:
            return error.reason
        touched = {function_key(self.draft, at.path, self._function_at(at)) for at in _spans(edits)}
        keys = {proposal.key for proposal, _ in batch}
        safe = [attempt for attempt in batch if attempt[1].is_safe]
        is_made = self._policy.is_wanted(self._verdict(batch[0]))
        analyses = {}
        for entry, before in self.analyses.items():
            own = [proposal for proposal in before.proposals if proposal.key in keys]
            if not own and touched.isdisjoint(before.visited):
                continue
            is_same = _is_same_run(batch, own) and keys.isdisjoint(before.held_back)
            if is_same and (not is_made or len(own) == len(before.proposals)):
                analyses[entry] = replace(before, proposals=[])  # no other fix needs its new places
                continue
            run = Run(draft, entry, before)
            if not is_same and (reason := objection(before.summary, run.summary, batch)):
                return reason
            if run.still_reports([proposal for proposal, _ in batch]):
                return "the finding would remain"
            cuts_state = any(proposal.rule.stage is Stage.CARRY for proposal, _ in safe)
            if cuts_state and run.strands_a_term(self._first_draft):
                return "a term of the loss would then train nothing"
            doubt = self._doubt(entry, run.analysis, safe, batch) if safe and not is_same else None
            if doubt and (
                doubt.risk
                or not all(p.report.assumptions and self._policy.is_trusted(p) for p, _ in safe)
            ):
                return doubt
            if is_made:
                analyses[entry] = run.analysis
            del run  # so that the next run can collect it
        return draft, analyses

    def _doubt(
        self, entry: Entry, after: Analysis, safe: Sequence[Attempt], batch: Sequence[Attempt]
    ) -> Doubt | None:
        """Why fixes that have passed are not safe after all."""
        before = self.analyses[entry]
        if not (before.summary.faults or entry.settled) and any(
            (edit.at.path, self.draft.original_line(*edit.at[:3])) in before.statements
            for proposal, candidate in safe
            if proposal.failing is not None
            for edit in candidate.edits
            if isinstance(edit, StatementEdit)
        ):
            return Doubt(
                f"`{entry.path.name}` runs this code without raising, and may get other numbers"
            )
        if before.proven is None:
            before.proven = analyse(self.draft, entry, before).proven
        assert before.proven is not None and after.proven is not None
        if not (before.guesses or after.guesses) or not objection(
            before.proven, after.proven, batch
        ):
            return None
        new = [guess for guess in after.guesses if guess not in before.guesses]
        own = [guess for guess in safe[0][0].guesses if guess in before.guesses]
        return Doubt(guesses=shortened(new or own or before.guesses))

    def _function_at(self, span: Span) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
        holder = None
        block = self.draft.file(span.path).tree.body
        while scope := syntax.scope_at(block, span.line):
            holder, block = (scope if isinstance(scope, syntax.FUNCTIONS) else holder), scope.body
        return holder

    def _accept(
        self, batch: Sequence[Attempt], draft: Draft, analyses: dict[Entry, Analysis]
    ) -> bool:
        verdicts = [self._placed(self._verdict(attempt)) for attempt in batch]
        if not self._policy.is_wanted(verdicts[0]):
            self._settled.update((verdict.proposal.key, verdict) for verdict in verdicts)
            return False
        self._advance(draft, analyses)
        is_tidy = all(
            _stage(proposal) is Stage.TIDY and not proposal.related_passes for proposal, _ in batch
        )
        is_alike = is_tidy and all(candidate.is_safe for _, candidate in batch)
        self._alike_drafts = [*self._alike_drafts, draft] if is_alike else [draft]
        related_passes = frozenset().union(
            *(verdict.proposal.related_passes for verdict in verdicts)
        )
        for verdict in verdicts:
            verdict.is_included = True
            self._times_made[verdict.proposal.key] += 1
            self._tried.pop(verdict.proposal.key, None)
        self._included += verdicts
        for key, verdict in list(self._settled.items()):  # these deserve another look
            if verdict.proposal.related_passes & related_passes:
                del self._settled[key]
                self._tried.pop(key, None)
        return True

    def _advance(self, draft: Draft, rechecked: dict[Entry, Analysis]) -> None:
        """A run that the edits did not touch is repeated if they shifted the code it would edit."""
        for entry, before in self.analyses.items():
            if entry in rechecked:
                self.analyses[entry] = rechecked[entry]
            elif any(draft.has_shifted(at, since=self.draft) for at in _targets(before)):
                self.analyses[entry] = analyse(draft, entry, before)
        self.draft = draft

    def _placed(self, verdict: Verdict) -> Verdict:
        """Note what the fix builds on; if nothing, show it against the files as they were read."""
        proposal, candidate = verdict.proposal, verdict.candidate
        first = self._first.get(proposal.key)
        assert candidate is not None
        edits = self.draft.as_in_original(candidate.edits)
        offered = first.report.candidates if first else ()
        same = [c for c in offered if self._first_draft.as_in_original(c.edits) == edits]
        is_free = bool(same) and _stage(proposal) is Stage.TIDY
        near = [v for v in self._included if v.proposal.related_passes & proposal.related_passes]
        if same and (is_free or not near):
            verdict.candidate, verdict.base = (
                replace(candidate, edits=same[0].edits),
                self._first_draft,
            )
        else:
            verdict.requires = near
        return verdict

    def _left(self) -> Iterator[Verdict]:
        """One finding for each root cause that remains."""
        current = {proposal.key: proposal for proposal in self._proposals()}
        verdicts = [
            self._settled.get(key) or Verdict(proposal, proposal.report.at)
            for key, proposal in current.items()
        ]
        told: set[Hashable] = set()
        for verdict in sorted(verdicts, key=lambda verdict: verdict.candidate is None):
            proposal = verdict.proposal
            kind = proposal.report.has_own_cause
            causes = {(kind, part) for fault in proposal.may_mend for part in fault}
            is_told = not told.isdisjoint(causes)
            if not is_told and (verdict.candidate or proposal.report.advice):
                told |= causes
                yield verdict
            elif verdict.objection and not is_told:
                self.withheld.append(verdict)


def _is_same_run(batch: Sequence[Attempt], own: Sequence[Proposal]) -> bool:
    """Whether these fixes leave a run as it was. `own` is how that run itself proposes them."""
    best = (candidate for proposal in own for candidate in proposal.report.candidates[:1])
    return all(candidate.is_same_run for candidate in (*best, *(c for _, c in batch)))


def _are_apart(one: Attempt, other: Attempt) -> bool:
    """Whether both only detach, each in the statements of a pass of its own."""
    (first, mine), (second, theirs) = one, other
    return (
        first.rule is second.rule
        and mine.is_safe == theirs.is_safe
        and first.failing != second.failing
        and all(isinstance(edit, Detach) for edit in (*mine.edits, *theirs.edits))
        and {edit.at[:2] for edit in mine.edits}.isdisjoint(edit.at[:2] for edit in theirs.edits)
    )


def _stage(proposal: Proposal) -> Stage:
    """Waste is trimmed only when all that raises has been seen to."""
    is_waste = proposal.report.severity == "warning"
    return max(proposal.rule.stage, Stage.TRIM) if is_waste else proposal.rule.stage


def _is_tidy(attempt: Attempt) -> bool:
    return _stage(attempt[0]) is Stage.TIDY and attempt[1].is_safe


def _rank(proposal: Proposal) -> tuple[int, int]:
    return _stage(proposal), RULES.index(proposal.rule)


def _joined(one: Proposal, other: Proposal) -> Proposal:
    chosen, rest = (other, one) if _caution(other) > _caution(one) else (one, other)
    report = chosen.report
    if chosen.rule.stage is Stage.TIDY and rest.report.candidates:
        # An earlier fix may have copied the statement, so that one place now stands for two.
        more = rest.report.candidates[0].edits
        merged = [replace(c, edits=tuple(dict.fromkeys(c.edits + more))) for c in report.candidates]
        report = replace(report, candidates=merged)
    return replace(chosen, report=report, related_passes=one.related_passes | other.related_passes)


def _caution(proposal: Proposal) -> tuple[bool, bool, bool]:
    candidates = proposal.report.candidates
    return (
        proposal.report.severity == "error",
        bool(candidates and not candidates[0].is_safe),
        bool(proposal.report.assumptions),
    )


def _spans(edits: Sequence[Edit]) -> Iterator[Span]:
    for edit in edits:
        yield edit.at
        if isinstance(edit, Relocate):
            yield from (carried.statement for carried in edit.statements)


def _targets(analysis: Analysis) -> Iterator[Span]:
    for proposal in analysis.proposals:
        for candidate in proposal.report.candidates:
            yield from _spans(candidate.edits)
