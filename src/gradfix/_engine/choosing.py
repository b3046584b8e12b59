"""Plans that hold only some of the fixes."""

from __future__ import annotations

from collections.abc import Callable, Set

from gradfix._results import GradfixError, Result

_MOST_TRIED = 8


def only(ids: Set[str], plan: Callable[[frozenset[str]], Result]) -> Result:
    """These fixes, with those that they build on. `plan` is given the ids to leave out."""
    result = plan(frozenset())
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
    # A warning may hold only once the errors in its file are mended, or another warning is.
    paths = {by_id[wanted].path for wanted in ids}
    errors = {f.id for f in by_id.values() if f.severity == "error" and f.path in paths}
    rest = [f.id for f in by_id.values() if f.path in paths and f.id not in ids | errors]
    with_one = [{*ids, other} for other in rest[:_MOST_TRIED]]
    for starts in (ids, *with_one, ids | errors, *(errors | pair for pair in with_one)):
        needed = list(starts)
        for name in needed:
            fix = by_id[name].fix if name in by_id else None
            needed += [other for other in (fix.requires if fix else ()) if other not in needed]
        narrow = _without_others(result, set(needed), plan)
        if ids <= {finding.id for finding in narrow.findings if finding.included}:
            return narrow
    raise GradfixError("that fix cannot be made without others; plain `apply` makes them together")


def _without_others(
    result: Result, kept: Set[str], plan: Callable[[frozenset[str]], Result]
) -> Result:
    rejected = frozenset[str]()
    while others := {f.id for f in result.findings if f.included} - kept - rejected:
        rejected |= others  # a new plan may bring new fixes
        result = plan(rejected)
    return result
