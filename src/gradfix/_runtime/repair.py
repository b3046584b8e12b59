"""`--run COMMAND`: observe the program, analyse it with what that shows, and confirm the fixes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gradfix._engine.options import Observed, Options
from gradfix._results import Finding, Note, Result
from gradfix._runtime import faults, observation, reach
from gradfix._runtime.judgement import counted_marks, is_same_failure, judge, unrecorded
from gradfix._runtime.launch import CommandError, Program
from gradfix._runtime.marks import Version, prepare
from gradfix._runtime.observation import Places
from gradfix._runtime.run import Ending, Run
from gradfix._runtime.verdict import Outcome, Ruling, Trial
from gradfix._runtime.verification import trials_of
from gradfix._source.discovery import possible_callers, project_root

_REFUTED = "the run shows no such fault, at least under this command"
_MOST_TRIALS = 8
_MOST_DOUBTED = 3  # silent faults that rest on guesses, each put to a trial of its own


@dataclass(frozen=True)
class Repair:
    result: Result
    runs: tuple[Run, ...] = ()  # the original first
    refusal: str | None = None  # why the run has shown nothing
    fixed: Run | None = None  # with the fixes that are included
    ruling: Ruling | None = None
    passes_made: int = 0  # of those in the coverage


@dataclass(frozen=True)
class _Attempt:
    run: Run
    places: Places
    trials: Sequence[Trial]
    ruling: Ruling

    @property
    def executed(self) -> list[Finding]:
        return [trial.finding for trial in self.trials if trial.executed != "no"]


class Repairer:
    def __init__(
        self,
        program: Program,
        analyse: Callable[[Options], Result],
        on_progress: Callable[[str], None],
    ) -> None:
        self._program, self._analyse, self._on_progress = program, analyse, on_progress
        self._runs: list[Run] = []
        self._attempts: dict[object, _Attempt] = {}
        self._observed: Observed | None = None
        self._latest: tuple[Options, Result] | None = None
        self._passes: set[tuple[str, int]] = set()
        self._crashes: set[tuple[str, int]] = set()
        self._distrusted: set[str] = set()  # their guesses stay open
        self._refuted: set[str] = set()  # the run has shown that they are no faults
        self._withdrawn: dict[str, str] = {}  # their fixes have failed: with the reason

    def repair(self, options: Options) -> Repair:
        """May be asked again, with other fixes rejected; it runs only what it has not yet run."""
        static = self._analyse(options)
        try:
            ruling = unrecorded(self._first)
        except CommandError as error:
            return Repair(static, refusal=str(error))
        if ruling or self._observed is None:
            refusal = ruling.summary if ruling else "the command ran none of the project's scripts"
            return Repair(static, tuple(self._runs), refusal)
        self._refute(replace(options, unsafe_fixes=False))
        result, attempt = self._settle(replace(options, unsafe_fixes=False))
        if options.unsafe_fixes is not False and any(
            f.fix and not _is_safe(f) for f in result.findings
        ):
            result, attempt = self._settle(options)
        findings = tuple(self._told(result, static))
        dropped = (f for f in result.findings if f.id in self._refuted)
        notes = (Note(place=f.place, message=f"{f.rule} held back: {_REFUTED}") for f in dropped)
        result = replace(result, findings=findings, notes=(*result.notes, *notes))
        result = reach.with_coverage(result, self._passes)
        made = sum((entry.path, entry.line) in self._passes for entry in result.coverage)
        runs = (*self._runs, *(a.run for a in self._attempts.values()))
        fixed, ruling = (attempt.run, attempt.ruling) if attempt else (None, None)
        return Repair(result, runs, None, fixed, ruling, made)

    @cached_property
    def _files(self) -> list[Path]:
        root = project_root(self._program.directory)
        return [path for path in possible_callers(root) if path.suffix == ".py"]

    @cached_property
    def _first(self) -> Run:
        self._on_progress("Observing the program...")
        run = self._program.run(Version(), self._files, digests=False)
        self._learn(run, Places(Version()))
        return run

    @cached_property
    def _original(self) -> Run:
        """With its gradients, unless it fails: then there is nothing to compare."""
        return self._first if self._first.failure else self._again()

    def _again(self) -> Run:
        self._on_progress("Running the original, to compare with...")
        self._runs.append(self._program.run(Version()))
        return self._runs[-1]

    def _learn(self, run: Run, places: Places) -> None:
        self._runs.append(run)
        self._passes |= reach.lines_run(run, places, self._program)
        self._crashes |= reach.lines_failed(run, places, self._program)
        known = self._observed.faults if self._observed else ()
        if observed := observation.observed(run, places, self._observed):
            new = [f for f in faults.faults(run, places) if all(f.lines != k.lines for k in known)]
            self._observed = replace(observed, faults=(*known, *new))

    def _plan(self, options: Options, *more: str) -> Result:
        rejected = options.rejected.union(self._refuted, self._withdrawn, more)
        distrusted = frozenset(self._distrusted | options.rejected)
        wanted = replace(options, observed=self._observed, rejected=rejected, distrusted=distrusted)
        if self._latest is None or self._latest[0] != wanted:
            self._latest = wanted, self._analyse(wanted)
        return self._latest[1]

    def _try(self, result: Result) -> _Attempt | None:
        """None once the trials are spent."""
        key = tuple((change.location, change.after) for change in result.changes)
        if key not in self._attempts and len(self._attempts) < _MOST_TRIALS:
            versions, original = prepare(result), self._original
            self._on_progress("Running it with the fixes...")
            run = self._program.run(versions.fixed, self._files)
            trials = list(trials_of(versions, counted_marks(original, run)))
            repeat = (lambda: original) if original.failure else self._repeat
            ruling = judge(original, run, trials, repeat)
            self._attempts[key] = _Attempt(run, Places(versions.fixed), trials, ruling)
        return self._attempts.get(key)

    def _repeat(self) -> Run:
        return self._repeated

    @cached_property
    def _repeated(self) -> Run:
        return self._again()

    def _refute(self, options: Options) -> None:
        """Only a run that has come to its end shows that a fault is not there."""
        if self._first.ending is not Ending.FINISHED:
            return
        findings = self._plan(options).findings
        sound = self._passes - self._crashes
        self._refuted.update(f.id for f in findings if reach.was_to_raise(f, sound))
        doubted = [
            f
            for f in findings
            if f.severity == "error" and f.assumptions and reach.touches(f, self._passes)
            if not f.raises
        ]
        for finding in doubted[:_MOST_DOUBTED]:
            if finding.fix and finding.fix.changes and not finding.fix.requires:
                alone = Result(
                    findings=(replace(finding, included=True),), changes=finding.fix.changes
                )
                attempt = self._try(alone)
                if attempt and attempt.ruling.outcome is Outcome.IDENTICAL:
                    self._refuted.add(finding.id)

    def _settle(self, options: Options) -> tuple[Result, _Attempt | None]:
        """Until a plan comes through its trial with nothing more to learn from it."""
        while True:
            result = self._plan(options)
            included = [finding for finding in result.findings if finding.included]
            if not included:
                return result, None
            state = self._state
            attempt = self._try(result)
            if attempt is None:
                self._withdrawn.update((f.id, "No trial was left for it.") for f in included)
            elif self._has_failed(attempt):
                self._blame(options, attempt)
            else:
                if self._first.failure and attempt.run not in self._runs:
                    self._learn(attempt.run, attempt.places)
                self._distrusted.update(self._unproven(attempt))
            if self._state == state:
                return result, attempt

    @property
    def _state(self) -> object:
        return len(self._runs), len(self._distrusted), len(self._withdrawn), len(self._refuted)

    def _has_failed(self, attempt: _Attempt) -> bool:
        first, run, outcome = self._first, attempt.run, attempt.ruling.outcome
        if first.failure and run.failure:
            is_further = len(run.backward_seconds) > len(first.backward_seconds)
            is_same = is_same_failure(first.failure, run.failure)
            if is_same and not is_further:
                return any(reach.touches(f, self._crashes) for f in attempt.executed if f.raises)
            is_caused = not faults.is_autograd_error(run.failure) and reach.is_in_new_code(
                run.failure, attempt.places
            )
            return is_caused or len(run.backward_seconds) < len(first.backward_seconds)
        # A program that catches its crash skips a step, which the fix brings back.
        may_change = bool(first.raised_at) or not all(map(_is_safe, attempt.executed))
        return outcome is Outcome.BROKEN or (outcome is Outcome.CHANGED and not may_change)

    def _blame(self, options: Options, failed: _Attempt) -> None:
        """The one fix without which the others pass, or else all that were executed."""
        suspects = sorted(
            failed.executed, key=lambda f: (_is_safe(f), not f.assumptions, bool(f.raises))
        )
        guilty = suspects or [trial.finding for trial in failed.trials]
        for suspect in suspects[:3] if len(suspects) > 1 else ():
            rest = self._plan(options, suspect.id)
            attempt = self._try(rest) if rest.changes else None
            if attempt and not self._has_failed(attempt):
                guilty = [suspect]
                break
        for finding in guilty:
            self._withdrawn[finding.id] = failed.ruling.summary
            if len(guilty) == 1 and finding.severity == "warning":
                self._refuted.add(finding.id)

    def _unproven(self, attempt: _Attempt) -> Iterator[str]:
        """The fixes whose guesses this trial leaves open."""
        outcome, is_whole = attempt.ruling.outcome, attempt.run.ending is Ending.FINISHED
        has_passed = outcome in (Outcome.IDENTICAL, Outcome.REPAIRED)
        for trial in attempt.trials:
            finding = trial.finding
            if not finding.assumptions or not _is_safe(finding):
                continue
            if finding.raises:
                is_shown = reach.touches(finding, self._crashes) and reach.keeps_gradients(
                    self._first, attempt.run
                )
            else:  # a removal: a later step may need what the first ones did not
                is_shown = is_whole and (outcome is Outcome.IDENTICAL or finding.code == "GF104")
            if not (has_passed and is_shown and trial.executed == "yes"):
                yield finding.id

    def _told(self, result: Result, static: Result) -> Iterator[Finding]:
        proven = {f.id for f in static.findings if f.fix and f.fix.safety == "safe"}
        for finding in result.findings:
            fix = finding.fix
            if finding.id in self._refuted:
                continue
            if fix and finding.id in self._withdrawn:
                reason = self._withdrawn[finding.id]
                advice = f'A run did not confirm the fix "{fix.description}". {reason}'
                yield replace(finding, fix=None, advice=advice)
            elif fix and fix.safety == "safe" and finding.id not in proven and finding.included:
                effect = f"{fix.effect} That is proven only for the command that was run."
                yield replace(finding, fix=replace(fix, effect=effect), assumptions=())
            else:
                yield finding


def _is_safe(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.safety == "safe"
