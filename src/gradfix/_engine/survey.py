"""The first analysis of a job: which of the entry points are run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gradfix._engine.analysis import Analysis, FunctionKey, analyse, function_key
from gradfix._engine.draft import Draft
from gradfix._engine.entry_points import EntryPoints
from gradfix._engine.outline import Unit
from gradfix._interp.entries import Entry

OnFailure = Callable[[Path, Exception], None]
_SHORT = 8  # statements


def survey(
    draft: Draft, points: EntryPoints, on_failure: OnFailure, observed: Entry | None
) -> dict[Entry, Analysis]:
    runs = _Runs(draft, points, on_failure)
    if observed:
        runs.begin_with(observed)
    runs.from_the_top(points.training)
    calling_forward = [unit for unit in points.forward_seeds if not runs.rules_out(unit)]
    runs.from_the_top(points.above(calling_forward))
    for unit in points.lone_forwards:
        runs.as_if_trained(unit)
    return runs.analyses


class _Runs:
    def __init__(self, draft: Draft, points: EntryPoints, on_failure: OnFailure) -> None:
        self._draft, self._points, self._on_failure = draft, points, on_failure
        self.analyses: dict[Entry, Analysis] = {}
        self._tried: dict[Entry, Analysis | None] = {}
        self._visited: set[FunctionKey] = set()
        self._trained: set[FunctionKey] = set()  # visited by a run with a backward pass
        self._roughly_visited: set[FunctionKey] = set()
        self._unresolved: dict[str, set[Path]] = {}  # methods, with the runs that lost them
        self._vetoed: set[tuple[Path, int, int]] = set()
        self._observed: Entry | None = None
        self._settled: frozenset[tuple[Path, int]] = frozenset()

    def begin_with(self, observed: Entry) -> None:
        analysis = self._run(observed)
        if analysis is not None and (analysis.summary.losses or analysis.proposals):
            self._keep(observed, analysis)
            self._visited.discard((observed.path, 0))  # other settings may take other ways
            self._observed, self._settled = observed, frozenset(analysis.statements)

    def from_the_top(self, units: Sequence[Unit]) -> None:
        """Start anew only at what no run has come to."""
        callees: dict[Unit, list[Unit]] = {}
        for unit in units:
            for caller in unit.callers or ():
                callees.setdefault(caller, []).append(unit)
        for unit in units:
            if self._only_wraps_rough_runs(unit, callees.get(unit, ())):
                continue
            lost_in = self._unresolved.get(unit.name, set())
            if self._is_visited(unit) and not self._points.is_reached_unseen(unit, lost_in):
                continue
            entry = self._entry(unit)
            if (analysis := self._run(entry)) is not None:
                unit.is_given_up = analysis.is_given_up
                self._keep(entry, analysis)

    def rules_out(self, unit: Unit) -> bool:
        """Whether its `.forward` calls must stay, whoever calls it."""
        if self._is_visited(unit):
            return self._vetoed.issuperset(unit.forward_calls)
        entry = self._entry(unit)
        analysis = self._run(entry)
        if analysis is None or not _vetoed_in(analysis).issuperset(unit.forward_calls):
            return False
        self._keep(entry, analysis)
        return True

    def as_if_trained(self, unit: Unit) -> None:
        if function_key(self._draft, unit.file.path, unit.node) not in self._trained:
            entry = self._points.as_if_trained(unit)
            if (analysis := self._run(entry)) is not None and analysis.proposals:
                self.analyses[entry] = analysis

    def _only_wraps_rough_runs(self, unit: Unit, callees: Sequence[Unit]) -> bool:
        """As `def run(**options): main(parse(options))`. What it calls has no safe fix to lose."""
        if unit.node is None or unit.goes_backward or unit.forward_calls or not callees:
            return False
        keys = (function_key(self._draft, callee.file.path, callee.node) for callee in callees)
        is_plain = not any(callee.owner for callee in callees) and len(unit.node.body) <= _SHORT
        return is_plain and self._roughly_visited.issuperset(keys)

    def _entry(self, unit: Unit) -> Entry:
        """Another script has a say of its own on the code that it shares with the observed one."""
        entry = self._points.entry(unit)
        is_other = not entry.function and not (self._observed and self._observed.path == entry.path)
        return entry if is_other else replace(entry, settled=self._settled)

    def _is_visited(self, unit: Unit) -> bool:
        return function_key(self._draft, unit.file.path, unit.node) in self._visited

    def _run(self, entry: Entry) -> Analysis | None:
        if entry not in self._tried:
            self._tried[entry] = None
            try:
                self._tried[entry] = analyse(self._draft, entry)
            except Exception as error:
                self._on_failure(entry.path, error)
        return self._tried[entry]

    def _keep(self, entry: Entry, analysis: Analysis) -> None:
        if analysis.proposals or not (entry.settled and analysis.statements & entry.settled):
            self.analyses[entry] = analysis
        self._vetoed |= _vetoed_in(analysis)
        self._trained |= analysis.visited if analysis.summary.losses else set()
        if analysis.is_rough and analysis.summary.losses:
            self._roughly_visited |= analysis.visited
        if analysis.summary.gap is None:
            is_test = _is_test(entry.path)
            self._visited |= {
                key for key in analysis.visited if not is_test or key not in analysis.run_once
            }
        for name in analysis.unresolved:
            self._unresolved.setdefault(name, set()).add(entry.path)


def _is_test(path: Path) -> bool:
    """A test calls a training step once, where its users call it in a loop."""
    return path.stem.startswith("test_") or path.stem.endswith("_test")


def _vetoed_in(analysis: Analysis) -> set[tuple[Path, int, int]]:
    return {(path, line, column) for _, path, line, column in analysis.vetoes}
