"""The first analysis of a job: which of the entry points are run, and with what budget.

A very large project is mostly library code, whose callers lead everywhere and train nothing. So
there, a seed far from any optimizer gets a glance: a short run by itself. Only if that finds
something, or a fix nearby might concern it, is it run from its callers and in full. So a glance
may miss a fault, but never decides on a finding or a fix.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gradfix._engine.analysis import Analysis, FunctionKey, analyse, function_key
from gradfix._engine.draft import Draft
from gradfix._engine.entry_points import EntryPoints, Unit
from gradfix._interp.entries import Entry

OnFailure = Callable[[Path, Exception], None]


def survey(
    draft: Draft, points: EntryPoints, glanced_files: frozenset[Path], on_failure: OnFailure
) -> dict[Entry, Analysis]:
    def run(entry: Entry) -> Analysis | None:
        try:
            return analyse(draft, entry, points.watched)
        except Exception as error:
            on_failure(entry.path, error)
            return None

    quiet: dict[Unit, tuple[Entry, Analysis]] = {}
    for unit in points.seeds:
        if unit.file.path in glanced_files and not points.is_near_training(unit):
            entry = replace(points.entry(unit), is_glance=True)
            if (analysis := run(entry)) is not None and not analysis.proposals:
                quiet[unit] = entry, analysis
    while True:
        units = points.above(unit for unit in points.seeds if unit not in quiet)
        analyses = _from_the_top(draft, points, units, run)
        concerned = points.training_beside(quiet, _cut_or_moved_in(analyses.values()))
        if not concerned:
            return analyses | dict(glance for unit, glance in quiet.items() if unit not in units)
        for unit in concerned:  # its backward may need what the fix would take away
            del quiet[unit]


def _cut_or_moved_in(analyses: Iterable[Analysis]) -> set[Path]:
    return {
        edit.at.path
        for analysis in analyses
        for proposal in analysis.proposals
        if proposal.related_passes
        for candidate in proposal.report.candidates
        for edit in candidate.edits
    }


def _from_the_top(
    draft: Draft,
    points: EntryPoints,
    units: Iterable[Unit],
    run: Callable[[Entry], Analysis | None],
) -> dict[Entry, Analysis]:
    """Start anew only at what no run has come to."""
    analyses: dict[Entry, Analysis] = {}
    visited: set[FunctionKey] = set()
    unresolved: set[str] = set()
    for unit in units:
        key = function_key(draft, unit.file.path, unit.node)
        if key in visited and not points.is_reached_unseen(unit, unresolved):
            continue
        entry = points.entry(unit)
        if (analysis := run(entry)) is not None:
            analyses[entry] = analysis
            unit.is_given_up = analysis.is_given_up
            if analysis.summary.gap is None:
                visited |= analysis.visited
            unresolved |= analysis.unresolved
    return analyses
