"""Runs one entry point, asks every rule, and keeps the answers as plain data."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from gradfix._autograd import coverage
from gradfix._autograd.coverage import Followed
from gradfix._autograd.graph import Backward
from gradfix._autograd.summary import FaultKey, Site, Sites, Summary, summarise
from gradfix._autograd.trace import Trace
from gradfix._autograd.tracing import Strategy, trace_entry
from gradfix._diagnosis.failures import SOME_SETTINGS
from gradfix._diagnosis.statements import span_at
from gradfix._engine.draft import Draft
from gradfix._engine.garbage import collect_earlier_runs
from gradfix._engine.witness import Witness
from gradfix._interp.budgets import BudgetError, FruitlessError
from gradfix._interp.entries import Entry
from gradfix._interp.records import Gap
from gradfix._interp.values import Kind
from gradfix._rewrite.edits import StatementEdit
from gradfix._rules import cut_gradient
from gradfix._rules.catalog import RULES, WITHIN_A_FORWARD_PASS
from gradfix._rules.model import Candidate, HoldBack, Report, Rule, Stage
from gradfix._source.span import Span

Key = tuple[str, Path, int, int]  # a rule's code, and a place in the file as it was read
FunctionKey = tuple[Path, int]  # by its first line as read; 0 for a module's body


@dataclass(frozen=True, eq=False)
class Proposal:
    """A report, freed from its trace. Its places are as read; its edits fit the current draft."""

    rule: Rule
    report: Report
    shown_at: tuple[Span, ...]  # for each candidate
    failing: Site | None
    mends: frozenset[FaultKey]
    may_mend: frozenset[FaultKey]  # where it answers for no node in particular: one must go
    related_passes: frozenset[Hashable]  # fixes with none in common do not depend on each other
    guesses: tuple[str, ...] = ()  # that bear on it, whether it rests on them or not

    @property
    def broken(self) -> set[Site]:
        return {node for _, node in self.may_mend}

    @property
    def key(self) -> Key:
        at = self.report.at
        return self.rule.code, at.path, at.line, at.column


@dataclass
class Analysis:
    summary: Summary
    strategy: Strategy = field(default_factory=Strategy)
    proposals: list[Proposal] = field(default_factory=list)
    held_back: dict[Key, tuple[Span, str]] = field(default_factory=dict)
    vetoes: set[Key] = field(default_factory=set)
    visited: set[FunctionKey] = field(default_factory=set)
    run_once: set[FunctionKey] = field(default_factory=set)  # of those, backward in no loop
    unresolved: set[str] = field(default_factory=set)  # methods called on unknown objects
    skipped: list[tuple[Span, str]] = field(default_factory=list)  # calls shut by a budget
    is_given_up: bool = False
    is_rough: bool = False  # it has passed over code, so that none of its fixes is safe
    gap: Gap | None = None
    statements: set[tuple[Path, int]] = field(default_factory=set)  # that ran, by line as read
    followed: dict[Span, Followed] = field(default_factory=dict)
    lookalikes: set[Span] = field(default_factory=set)  # of backward passes
    guesses: tuple[str, ...] = ()  # none for an excerpt, where they may stand
    proven: Summary | None = None  # the run without guesses; None until that is needed


def function_key(draft: Draft, path: Path, node: ast.AST | None) -> FunctionKey:
    if not isinstance(node, ast.stmt | ast.expr):
        return path, 0
    return path, draft.original_line(path, node.lineno, node.col_offset)


def analyse(draft: Draft, entry: Entry, like: Analysis | None = None) -> Analysis:
    analysis = Run(draft, entry, like).analysis
    while (
        like is None
        and analysis.strategy.put_off
        and any(map(_bears_on_graphs, analysis.proposals))
    ):
        in_full, put_off = analysis.strategy
        analysis = Run(draft, entry, None, Strategy(in_full | put_off)).analysis
    return analysis


def _bears_on_graphs(proposal: Proposal) -> bool:
    return proposal.rule.stage is not Stage.TIDY or bool(proposal.related_passes)


class Run:
    """One run of an entry point. A re-check asks for no more of it than decides the matter."""

    def __init__(
        self, draft: Draft, entry: Entry, like: Analysis | None, first: Strategy | None = None
    ) -> None:
        """`like` is the analysis with which this one will be compared."""
        collect_earlier_runs()
        self._draft, self._entry, self._is_first = draft, entry, like is None
        self._sites = Sites(draft.original_line)
        self._trace: Trace | None = None
        strategy = like.strategy if like else first or Strategy()
        try:
            self._trace, strategy = trace_entry(
                draft.project, draft.file(entry.path), entry, strategy
            )
            summary = summarise(self._trace, self._sites)
            self._analysis = Analysis(summary, strategy, gap=self._trace.gap)
        except FruitlessError:
            self._analysis = Analysis(Summary(), is_given_up=True, proven=Summary())
        except BudgetError as error:
            self._trace, self._analysis = None, _spent(entry, error)
        self.summary = self._analysis.summary

    def still_reports(self, proposals: Sequence[Proposal]) -> bool:
        """Whether one of these findings is left, though no backward pass fails for it."""
        keys = {proposal.key for proposal in proposals}
        return self._trace is not None and any(
            isinstance(answer, Report)
            and answer.failure is None
            and (rule.code, *self._draft.original_span(answer.at)[:3]) in keys
            for rule in dict.fromkeys(proposal.rule for proposal in proposals)
            for answer in self._trace.once(_answers_of, rule)
        )

    def strands_a_term(self, original: Draft) -> bool:
        """Whether a cut that a fix has made leaves a term of a loss with nothing to train."""
        answers = self._trace.once(_answers_of, cut_gradient.check) if self._trace else ()
        places = (answer.at for answer in answers if isinstance(answer, Report))
        return any(
            self._draft.text_at(at) != original.text_at(self._draft.original_span(at))
            for at in places
        )

    @cached_property
    def analysis(self) -> Analysis:
        try:
            if self._trace is not None:
                self._question(self._trace, self._analysis)
        except BudgetError as error:
            return _spent(self._entry, error)
        return self._analysis

    def _question(self, trace: Trace, analysis: Analysis) -> None:
        draft, sites = self._draft, self._sites
        _note_course(draft, self._entry, trace, analysis)
        is_made_up = self._entry.is_as_if_trained
        if self._is_first and not is_made_up:
            analysis.followed = coverage.followed(trace)
            analysis.lookalikes = coverage.lookalikes(trace)
        reports: list[tuple[Rule, Report]] = []
        for rule, answer in _answers(trace, WITHIN_A_FORWARD_PASS if is_made_up else RULES):
            if isinstance(answer, Report):
                reports.append((rule, _with_risk_to_other_settings(trace, answer)))
                continue
            at = draft.original_span(answer.at)
            if at[:2] in self._entry.settled:
                continue
            analysis.held_back.setdefault((rule.code, *at[:3]), (at, answer.reason))
            if answer.is_veto:
                analysis.vetoes.add((rule.code, *at[:3]))
        witness = Witness(trace)
        if not witness.has_doubts:
            analysis.proven = analysis.summary
        else:
            analysis.guesses = witness.sentences
            if reports or not self._is_first:
                proven = trace.without_guesses()
                analysis.proven = summarise(proven, sites)
                witness.hear(_answers(proven, dict.fromkeys(rule for rule, _ in reports)))
        for rule, report in reports:
            guesses = witness.bearing_on(report)
            proposal = _proposal(draft, trace, sites, rule, witness.judged(rule, report, guesses))
            if not (proposal.report.assumptions and proposal.report.at[:2] in self._entry.settled):
                analysis.proposals.append(replace(proposal, guesses=witness.worded(guesses)))


def _spent(entry: Entry, error: BudgetError) -> Analysis:
    summary, gap = Summary(gap=str(error)), Gap(str(error), Span(entry.path, 1, 0, 1, 0))
    return Analysis(summary, gap=gap, proven=summary)


def _answers(trace: Trace, rules: Iterable[Rule]) -> list[tuple[Rule, Report | HoldBack]]:
    return [(rule, answer) for rule in rules for answer in trace.once(_answers_of, rule)]


def _answers_of(trace: Trace, rule: Rule) -> list[Report | HoldBack]:
    return list(rule.check(trace))


def _note_course(draft: Draft, entry: Entry, trace: Trace, analysis: Analysis) -> None:
    functions = {f.function.node: f.file.path for f in trace.frames if f.function}
    analysis.visited = {function_key(draft, path, node) for node, path in functions.items()}
    frames = (backward.term.frame for backward in trace.backwards if backward.term.trip is None)
    analysis.run_once = {
        function_key(draft, frame.file.path, frame.function.node)
        for frame in frames
        if frame.function and frame.function.owner and frame.file.path != entry.path
    }
    analysis.is_rough = trace.is_rough
    if not entry.function:
        analysis.visited.add((entry.path, 0))
    if not entry.function or entry.is_observed or entry.settled:
        statements = {e.node: e.frame.file.path for e in trace.executions}
        analysis.statements = {function_key(draft, path, node) for node, path in statements.items()}
        for node, path in statements.items() if entry.is_observed else ():
            if not hasattr(node, "body"):  # a finding may stand on any of its lines
                lines = range(node.lineno, (node.end_lineno or 0) + 1)
                analysis.statements.update((path, draft.original_line(path, n, 0)) for n in lines)
    for term in trace.terms(Kind.METHOD, Kind.SKIPPED):
        if term.kind is Kind.METHOD:
            analysis.unresolved.add(term.name)
        elif term.name and not analysis.skipped:
            at = draft.original_span(Span.of(term.frame.file.path, term.node))
            analysis.skipped.append((at, term.name))


def _with_risk_to_other_settings(trace: Trace, report: Report) -> Report:
    """A statement that a fix adds or moves may also run where nothing raises."""

    def judged(candidate: Candidate) -> Candidate:
        anchors = {edit.at for edit in candidate.edits if isinstance(edit, StatementEdit)}
        lines = {anchor.line for anchor in anchors}
        runs = (e for e in trace.executions if e.node.lineno in lines and span_at(e) in anchors)
        if candidate.risk or all(trace.always_raises(execution.guard) for execution in runs):
            return candidate
        return replace(candidate, risk=SOME_SETTINGS)

    if report.failure is None:
        return report
    return replace(report, candidates=list(map(judged, report.candidates)))


def _proposal(draft: Draft, trace: Trace, sites: Sites, rule: Rule, report: Report) -> Proposal:
    failure, concerned = report.failure, list(report.backwards)
    faults: dict[FaultKey, bool] = {}
    if failure is not None:
        concerned.append(failure.backward)
        for fault in failure.faults:
            concerned += [fault.cause] if isinstance(fault.cause, Backward) else []
            for node in fault.nodes:
                key = sites.of_fault(fault, node)
                faults[key] = faults.get(key, True) and node in (report.mends or ())
    related_passes: set[Hashable] = {sites.of(backward.term) for backward in concerned}
    for backward in concerned:
        sharers = {other for node in backward.reach for other in trace.visitors[node]}
        related_passes.update(sites.of(other.term) for other in sharers)
    at = draft.original_span(report.at)
    plain = replace(
        report,
        at=at,
        story=[(draft.original_span(span), text) for span, text in report.story],
        failure=None,
        mends=None,
        backwards=(),
        terms=(),
    )
    return Proposal(
        rule,
        plain,
        tuple(draft.original_span(c.at) if c.at else at for c in report.candidates),
        sites.of(failure.backward.term) if failure else None,
        frozenset(key for key, is_mended in faults.items() if is_mended),
        frozenset(faults),
        frozenset(related_passes),
    )
