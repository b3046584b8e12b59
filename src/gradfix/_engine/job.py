"""Analyses and repairs one group of files that imports tie together."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from gradfix._engine import coverage, live
from gradfix._engine.analysis import Proposal
from gradfix._engine.draft import Draft
from gradfix._engine.entry_points import EntryPoints
from gradfix._engine.findings import Presenter, display_path
from gradfix._engine.options import Observed
from gradfix._engine.planner import Planner, Policy, Verdict
from gradfix._engine.settings import Settings
from gradfix._engine.stack import in_one_chunk
from gradfix._engine.suppressions import Suppressions
from gradfix._engine.survey import survey
from gradfix._results import Note, Result, Skipped
from gradfix._rules.catalog import NAMES
from gradfix._source.imports import ImportGraph
from gradfix._source.project import Project
from gradfix._source.span import Span


class Choices(NamedTuple):
    """The options and the settings, resolved."""

    settings: Settings
    codes: frozenset[str]
    unsafe_fixes: bool
    rejected: frozenset[str]
    directory: Path
    observed: Observed | None
    distrusted: frozenset[str] | None


@dataclass
class Job:
    project: Project
    graph: ImportGraph
    choices: Choices
    checked: frozenset[Path]
    seeds: list[Path]  # the files to look for backward and `.forward` calls in
    parsed_anyway: set[Path]  # so that each broken one is named
    _suppressions: dict[Path, Suppressions] = field(default_factory=dict)
    _failures: dict[Path, str] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return sum(len(self.project.data(path)) for path in self.seeds)

    def run(self) -> Result:
        self._draft = Draft(self.project)
        self._presenter = Presenter(self._draft, self.choices.directory)
        result = Result()
        try:
            result = in_one_chunk(self._repair)
        except Exception as error:
            self._fail(next((p for p in self.seeds if p in self.checked), self.seeds[0]), error)
        for path in self.parsed_anyway:
            self.project.parsed(path)
        skipped = [
            Skipped(
                path=display_path(path, self.choices.directory), reason=reason, failure=is_failure
            )
            for problems, is_failure in ((self._failures, True), (self.project.problems, False))
            for path, reason in problems.items()
            if path in self.checked or is_failure
        ]
        skipped += self._warnings()
        self.project.forget_trees()
        return replace(result, skipped=tuple(skipped))

    def _fail(self, path: Path, error: Exception) -> None:
        if os.environ.get("GRADFIX_TRACEBACK"):
            raise error
        self._failures[path] = f"internal error ({type(error).__name__}: {error}); please report it"

    def _repair(self) -> Result:
        points = EntryPoints(self.project, self.graph, self.seeds, self.checked)
        observed = self.choices.observed
        start = points.observed(observed) if observed and observed.start[0] in self.seeds else None
        analyses = survey(self._draft, points, self._fail, start)
        files = (self.project.parsed(path) for path in self.seeds if path in self.checked)
        followed = [
            c for file in files if file for c in coverage.of_file(file, analyses, self._presenter)
        ]
        policy = Policy(
            self._is_editable, self._is_wanted, points.may_be_differentiated, self._is_trusted
        )
        planner = Planner(self._draft, dict(analyses), policy)
        settled = planner.settle()
        if observed and start:
            settled += list(live.untold(observed.faults, settled, analyses))
        verdicts = [verdict for verdict in settled if self._is_shown(verdict)]
        return Result(
            findings=tuple(map(self._presenter.finding, verdicts)),
            changes=self._presenter.changes(self._draft, planner.draft.changed),
            notes=tuple(self._notes(planner)),
            coverage=tuple(followed),
        )

    def _is_editable(self, path: Path) -> bool:
        return path in self.checked and path not in self._failures

    def _suppressions_in(self, path: Path) -> Suppressions:
        if path not in self._suppressions:
            file = self._draft.file(path)
            self._suppressions[path] = Suppressions.of(file.document, file.tree, NAMES)
        return self._suppressions[path]

    def _is_silenced(self, code: str, span: Span) -> bool:
        is_ignored = code in self.choices.settings.ignored_in(span.path)
        return is_ignored or self._suppressions_in(span.path).covers(code, span.line)

    def _is_shown(self, verdict: Verdict) -> bool:
        code, at = verdict.proposal.rule.code, verdict.at
        if code not in self.choices.codes or at.path not in self.checked:
            return False
        if self.choices.settings.errors_only and verdict.proposal.report.severity != "error":
            return False
        places = [at, verdict.proposal.report.at]
        if verdict.candidate is not None and verdict.base is not None:
            places += [verdict.base.original_span(edit.at) for edit in verdict.candidate.edits]
        return not any(self._is_silenced(code, span) for span in places)

    def _is_wanted(self, verdict: Verdict) -> bool:
        is_safe = verdict.candidate is not None and verdict.candidate.is_safe
        if not (is_safe or self.choices.unsafe_fixes) or not self._is_shown(verdict):
            return False
        rejected = self.choices.rejected
        return not rejected or self._presenter.identity(verdict) not in rejected

    def _is_trusted(self, proposal: Proposal) -> bool:
        distrusted, verdict = self.choices.distrusted, Verdict(proposal, proposal.report.at)
        return distrusted is not None and self._presenter.identity(verdict) not in distrusted

    def _notes(self, planner: Planner) -> Iterator[Note]:
        told: dict[Span, str] = {}
        for entry, analysis in planner.analyses.items():
            for (code, *_), (span, reason) in analysis.held_back.items():
                if code in self.choices.codes:
                    told.setdefault(span, f"{NAMES[code]} held back: {reason}")
            for span, name in analysis.skipped:
                told.setdefault(
                    span, f"a budget ran out, so this call of `{name}` was not followed"
                )
            if analysis.summary.gap is not None:
                where = f"`{entry.function}`" if entry.function else "this file"
                message = f"{where} was analysed only in part: {analysis.summary.gap}"
                told.setdefault(Span(entry.path, 1, 0, 1, 0), message)
        for verdict in planner.withheld:
            told.setdefault(
                verdict.at, f"{verdict.proposal.rule.name} held back: {verdict.objection}"
            )
        for span, message in sorted(told.items()):
            if span.path in self.checked:
                yield Note(place=self._presenter.place(span), message=message)

    def _warnings(self) -> Iterator[Skipped]:
        for path in self.seeds:
            file = self.project.parsed(path) if path in self.checked else None
            if file is None:
                continue
            name = display_path(path, self.choices.directory)
            yield from (Skipped(path=name, reason=reason) for reason in file.document.masked)
            for line, problem in self._suppressions_in(path).problems:
                yield Skipped(
                    path=name, reason=f"line {file.document.position(line, 0).line}: {problem}"
                )
