"""Runs a command without and with the fixes of a result, and gives the verdict."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from functools import cache
from pathlib import Path

from gradfix._results import GradfixError, Result
from gradfix._runtime import STEPS, TIMEOUT
from gradfix._runtime.judgement import counted_marks, judge, unrecorded
from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Versions, prepare
from gradfix._runtime.run import Run
from gradfix._runtime.savings import savings
from gradfix._runtime.verdict import Doubt, Outcome, Ruling, Trial, Verdict


def verify(
    result: Result,
    command: Sequence[str],
    directory: Path,
    steps: int = STEPS,
    timeout: float = TIMEOUT,
    environment: Mapping[str, str] | None = None,
    *,
    on_progress: Callable[[str], None] = lambda message: None,
) -> Verdict:
    """Run `command` in `directory`, two or three times, with `environment` or else this one's.

    Both versions of each changed file come from `result`, so it may be written or not.
    """
    command = tuple(command)
    if not command:
        raise GradfixError("the command to verify with is empty")
    variables = dict(os.environ if environment is None else environment)
    return compare(result, Program(command, directory, steps, timeout, variables), on_progress)


def compare(result: Result, program: Program, on_progress: Callable[[str], None]) -> Verdict:
    versions, command = prepare(result), tuple(program.command)
    untried = tuple(trials_of(versions, set()))
    if not result.changes:
        return Verdict(ruling=_nothing_to_run(result), command=command, trials=untried)

    @cache
    def again() -> Run:
        on_progress("Running the original again, to see how much it varies...")
        return program.run(versions.original)

    on_progress("Running the original...")
    original = program.run(versions.original)
    if ruling := unrecorded(original):
        return Verdict(ruling=ruling, command=command, original=original, trials=untried)
    on_progress("Running it with the fixes...")
    fixed = program.run(versions.fixed)
    trials = tuple(trials_of(versions, counted_marks(original, fixed)))
    ruling = judge(original, fixed, trials, again)
    is_alike = ruling.outcome is Outcome.IDENTICAL
    return Verdict(
        ruling=ruling,
        command=command,
        original=original,
        fixed=fixed,
        trials=trials,
        savings=tuple(savings(original, fixed, again)) if is_alike else (),
    )


def trials_of(versions: Versions, executed: Set[int]) -> Iterator[Trial]:
    for finding, marks in versions.marks:
        if marks.isdisjoint(executed):
            yield Trial(finding, "no")
        else:
            yield Trial(finding, "yes" if marks <= executed else "partly")


def _nothing_to_run(result: Result) -> Ruling:
    summary = "There is no fix to try. `gradfix check --run` may find one from the run itself."
    if any(finding.fix and finding.fix.safety == "unsafe" for finding in result.findings):
        summary = "There is no fix to try without --unsafe-fixes."
    return Ruling(Outcome.INCONCLUSIVE, summary, Doubt.NO_FIX)
