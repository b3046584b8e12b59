"""The order in which a person reads the findings."""

from __future__ import annotations

from collections.abc import Iterable

from gradfix._results import Finding, Result


def by_weight(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Crashes, then wrong training, then waste; within each, by rule and then as they came."""
    return tuple(sorted(findings, key=lambda f: (f.raises is None, f.severity != "error", f.code)))


def fixes_in_order(result: Result) -> list[Finding]:
    """The findings whose fixes are included: by weight, but each after those that it builds on."""
    included = [finding for finding in by_weight(result.findings) if finding.included]
    positions = {finding.id: at for at, finding in enumerate(included)}
    ordered: list[Finding] = []
    seen: set[int] = set()

    def visit(at: int) -> None:
        if at in seen:
            return
        seen.add(at)
        fix = included[at].fix
        for earlier in fix.requires if fix else ():
            visit(positions.get(earlier, at))
        ordered.append(included[at])

    for at in range(len(included)):
        visit(at)
    return ordered
