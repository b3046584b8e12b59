"""Holds findings and coverage against the lines that a run has come to."""

from __future__ import annotations

from collections.abc import Iterable, Set
from dataclasses import replace
from pathlib import Path

from gradfix._engine.findings import display_path
from gradfix._results import Coverage, Finding, Result
from gradfix._runtime.launch import Program
from gradfix._runtime.observation import Places, stacks
from gradfix._runtime.run import Failure, Frame, Run

Lines = Set[tuple[str, int]]


def lines_run(run: Run, places: Places, program: Program) -> Lines:
    """Those of its backward passes and steps, and of the calls that lead there."""
    return _lines((frame for stack in stacks(run) for frame in stack), places, program)


def lines_failed(run: Run, places: Places, program: Program) -> Lines:
    """Those of its error's stack and story, and of the passes whose errors it has caught."""
    if run.failure is None:
        return _lines(run.raised_at, places, program)
    told = (places.span((run.failure.story or {}).get(part)) for part in ("made", "by"))
    named = {(_name(span.path, program), span.line) for span in told if span}
    return named | _lines(run.failure.stack, places, program)


def _lines(frames: Iterable[Frame], places: Places, program: Program) -> Lines:
    spans = (places.line(frame.path, frame.line) for frame in frames)
    return {(_name(span.path, program), span.line) for span in spans if span}


def _name(path: Path, program: Program) -> str:
    return display_path(path, program.directory.resolve())


def touches(finding: Finding, lines: Lines) -> bool:
    return any(
        place.path == path and place.line <= line <= place.end_line
        for place in (finding.place, *finding.related)
        for path, line in lines
    )


def was_to_raise(finding: Finding, lines: Lines) -> bool:
    """Whether it foretells an error on one of these lines. A story ends where that is raised."""
    last = (finding.place, *finding.related)[-1]
    return finding.raises is not None and touches(replace(finding, place=last, related=()), lines)


def is_in_new_code(failure: Failure, places: Places) -> bool:
    return any(places.is_new(frame.path, frame.line) for frame in failure.stack[:1])


def keeps_gradients(original: Run, fixed: Run) -> bool:
    """Whether each weight that the original has fed or used gets a gradient in the fixed run."""
    fed = [
        {(s.instance, at) for s in run.steps for at, g in enumerate(s.gradients) if g}
        for run in (original, fixed)
    ]
    unfed = {r["number"]: r["used"] for r in fixed.sightings if r["event"] == "unfed"}
    leaks = any(record["event"] == "leak" for record in fixed.sightings)
    return fed[0] <= fed[1] and not any(unfed.values()) and not leaks


def with_coverage(result: Result, passes: Lines) -> Result:
    """`passes` are the lines of the backward passes that were run, and of their callers."""

    def told(entry: Coverage) -> Coverage:
        if entry.status == "followed":
            return entry
        if (entry.path, entry.line) in passes:
            return replace(entry, status="partial", reason=f"{entry.reason}; the run has made it")
        return entry

    return replace(result, coverage=tuple(map(told, result.coverage)))
