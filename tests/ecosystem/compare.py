"""The differences between the reports of two builds."""

from collections.abc import Iterator


def differences(old: dict, new: dict) -> Iterator[str]:
    for name in sorted(old["projects"].keys() ^ new["projects"].keys()):
        yield f"? {name}: in only one of the reports"
    for name in sorted(old["projects"].keys() & new["projects"].keys()):
        yield from _in_project(name, old["projects"][name], new["projects"][name])
    outcomes = {_identity(mutant): mutant["outcome"] for mutant in old["mutants"]}
    for mutant in new["mutants"]:
        if (before := outcomes.get(_identity(mutant), mutant["outcome"])) != mutant["outcome"]:
            place = f"{mutant['project']}/{mutant['path']}:{mutant['line']}"
            yield f"~ {place} {mutant['kind']}: {before} -> {mutant['outcome']}"


def _identity(mutant: dict) -> tuple:
    return mutant["project"], mutant["path"], mutant["offset"], mutant["kind"]


def _in_project(name: str, old: dict, new: dict) -> Iterator[str]:
    for key in ("crashes", "bad_patches", "skipped"):
        if len(old[key]) != len(new[key]):
            yield f"~ {name}: {key.replace('_', ' ')} {len(old[key])} -> {len(new[key])}"
    # By place rather than by id: the source is the same, but builds may derive ids differently.
    before, after = (
        {(f["path"], f["cell"] or 0, f["line"], f["column"], f["code"]): f for f in r["findings"]}
        for r in (old, new)
    )
    for key in sorted(before.keys() | after.keys()):
        if key not in after:
            yield f"- {describe(name, before[key])}"
        elif key not in before:
            yield f"+ {describe(name, after[key])}"
        elif changed := [k for k, v in _essence(after[key]) - _essence(before[key])]:
            yield f"~ {describe(name, after[key])} (changed: {', '.join(sorted(changed))})"


def _essence(finding: dict) -> set[tuple[str, str | None]]:
    fix = finding["fix"] or {}
    return {
        ("message", finding["message"]),
        ("severity", finding["severity"]),
        ("fix", fix.get("diff")),
        ("safety", fix.get("safety")),
    }


def describe(project: str, finding: dict) -> str:
    cell = f"cell {finding['cell']}:" if finding["cell"] else ""
    fix = f"{finding['fix']['safety']} fix" if finding["fix"] else "no fix"
    place = f"{project}/{finding['path']}:{cell}{finding['line']}"
    return f"{place} {finding['code']} [{fix}] {finding['message']}"
