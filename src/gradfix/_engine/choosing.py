"""Plans that hold only some of the fixes."""

from __future__ import annotations

from collections.abc import Callable, Set

from gradfix._results import GradfixError, Result


def only(ids: Set[str], plan: Callable[[frozenset[str]], Result]) -> Result:
    """These fixes, with those that they build on. `plan` is given the ids to leave out."""
    result, rejected = plan(frozenset()), frozenset[str]()
    by_id = {finding.id: finding for finding in result.findings}
    for wanted in sorted(ids):
        finding = by_id.get(wanted)
        if finding is None:
            raise GradfixError(
                f"no finding has the id `{wanted}`; `check --output-format json` lists them"
            )
        if finding.fix is None:
            raise GradfixError(f"the finding `{wanted}` has no fix")
        if not finding.included:
            raise GradfixError(f"the fix of `{wanted}` is unsafe; add --unsafe-fixes to make it")
    needed = list(ids)
    for name in needed:
        fix = by_id[name].fix if name in by_id else None
        needed += [earlier for earlier in (fix.requires if fix else ()) if earlier not in needed]
    # A new plan may bring new fixes.
    while others := {f.id for f in result.findings if f.included} - {*needed, *rejected}:
        rejected |= others
        result = plan(rejected)
    if lost := ids - {finding.id for finding in result.findings if finding.included}:
        raise GradfixError(f"the fix of `{min(lost)}` cannot be made without the others")
    return result
