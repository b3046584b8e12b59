"""Adds what only a run has seen to the verdicts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gradfix._engine.analysis import Analysis, Proposal
from gradfix._engine.options import Seen
from gradfix._engine.planner import Verdict
from gradfix._interp.entries import Entry


def untold(
    seen: Sequence[Seen], verdicts: Sequence[Verdict], analyses: Mapping[Entry, Analysis]
) -> Iterator[Verdict]:
    """Where the rules have followed a pass, they know better what is meant than a run can."""
    followed = {
        site[:2]
        for entry, analysis in analyses.items()
        for site, coverage in analysis.followed.items()
        if entry.is_observed and coverage.gap is None
    }
    for one in seen:
        is_followed = not one.report.raises and not followed.isdisjoint(one.lines)
        if not is_followed and not any(_tells(verdict, one) for verdict in verdicts):
            nothing: frozenset[Any] = frozenset()
            proposal = Proposal(one.rule, one.report, (), None, nothing, nothing, nothing)
            yield Verdict(proposal, one.report.at)


def _tells(verdict: Verdict, seen: Seen) -> bool:
    report = verdict.proposal.report
    spans = [verdict.at, report.at, *(span for span, _ in report.story)]
    is_near = any(
        path == span.path and span.line <= line <= span.end_line
        for span in spans
        for path, line in seen.lines
    )
    if not seen.report.raises:
        may_explain = is_near or seen.rule.code == "GF302"  # most faults can starve a weight
        return verdict.proposal.rule is seen.rule or (may_explain and report.severity == "error")
    return report.raises is not None and is_near
