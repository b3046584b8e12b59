"""The order in which a person reads the fixes."""

from __future__ import annotations

from gradfix._results import Finding, Result


def fixes_in_order(result: Result) -> list[Finding]:
    """The findings whose fixes are included: by place, but each after those that it builds on."""
    included = [finding for finding in result.findings if finding.included]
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
