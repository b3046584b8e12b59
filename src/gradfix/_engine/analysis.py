"""Runs one entry point, asks every rule, and keeps the answers as plain data."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path

from gradfix._autograd.graph import Backward
from gradfix._autograd.summary import FaultKey, Site, Sites, Summary, summarise
from gradfix._autograd.trace import Trace
from gradfix._autograd.tracing import Strategy, trace_entry
from gradfix._engine.draft import Draft
from gradfix._interp.budgets import BudgetError, FruitlessError
from gradfix._interp.entries import Entry
from gradfix._interp.values import Kind
from gradfix._rules.catalog import RULES
from gradfix._rules.model import HoldBack, Report, Rule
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
    unresolved: set[str] = field(default_factory=set)  # methods called on unknown objects
    skipped: list[tuple[Span, str]] = field(default_factory=list)  # calls shut by a budget
    is_given_up: bool = False


def function_key(draft: Draft, path: Path, node: ast.AST | None) -> FunctionKey:
    if not isinstance(node, ast.stmt | ast.expr):
        return path, 0
    return path, draft.original_line(path, node.lineno, node.col_offset)


def analyse(
    draft: Draft, entry: Entry, watched: frozenset[str], like: Analysis | None = None
) -> Analysis:
    """`like` is the analysis with which this one will be compared."""
    strategy = like.strategy if like else Strategy()
    try:
        trace, strategy = trace_entry(
            draft.project, draft.file(entry.path), entry, watched, strategy
        )
        return _question(draft, entry, trace, strategy)
    except FruitlessError:
        return Analysis(Summary(), is_given_up=True)
    except BudgetError as error:
        return Analysis(Summary(gap=str(error)))


def _question(draft: Draft, entry: Entry, trace: Trace, strategy: Strategy) -> Analysis:
    sites = Sites(draft.original_line)
    analysis = Analysis(summarise(trace, sites), strategy)
    functions = {f.function.node: f.file.path for f in trace.frames if f.function}
    analysis.visited = {function_key(draft, path, node) for node, path in functions.items()}
    if not entry.function:
        analysis.visited.add((entry.path, 0))
    for term in trace.terms(Kind.METHOD, Kind.SKIPPED):
        if term.kind is Kind.METHOD:
            analysis.unresolved.add(term.name)
        elif term.name and not analysis.skipped:
            at = draft.original_span(Span.of(term.frame.file.path, term.node))
            analysis.skipped.append((at, term.name))
    for rule in RULES:
        for answer in rule.check(trace):
            if isinstance(answer, HoldBack):
                at = draft.original_span(answer.at)
                analysis.held_back.setdefault((rule.code, *at[:3]), (at, answer.reason))
                if answer.is_veto:
                    analysis.vetoes.add((rule.code, *at[:3]))
            else:
                analysis.proposals.append(_proposal(draft, trace, sites, rule, answer))
    return analysis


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
