"""A report as text, and whether it meets the marks."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator

from .compare import describe
from .mutants import KINDS
from .recall import CRASHED, RESTORED

RESTORED_MARK = 0.85


def failures(report: dict) -> list[str]:
    projects = report["projects"].values()
    outcomes = Counter(mutant["outcome"] for mutant in report["mutants"])
    missed = []
    if crashes := sum(len(project["crashes"]) for project in projects) + outcomes[CRASHED]:
        missed.append(f"crashes: {crashes}")
    if patches := sum(len(project["bad_patches"]) for project in projects):
        missed.append(f"bad patches: {patches}")
    if outcomes[RESTORED] < RESTORED_MARK * outcomes.total():
        missed.append(f"under {RESTORED_MARK:.0%} of the mutants restored")
    return missed


def render(report: dict) -> str:
    projects = report["projects"]

    def each(key: str) -> list[tuple]:
        return [(name, item) for name, project in projects.items() for item in project[key]]

    return "".join(
        [
            section("Projects, slowest first", _projects(projects)),
            section("Crashes", (f"{name}: {crash}" for name, crash in each("crashes"))),
            section("Bad patches", (f"{name}: {fault}" for name, fault in each("bad_patches"))),
            section(
                "Not analysed", (f"{n}/{s['path']}: {s['reason']}" for n, s in each("skipped"))
            ),
            section("Findings", (describe(name, finding) for name, finding in each("findings"))),
            section("Findings per rule", _rules([finding for _, finding in each("findings")])),
            section("Mutants not restored", _unrestored(report["mutants"])),
            section(f"Mutants restored (seed {report['seed']})", _recall(report)),
        ]
    )


def section(title: str, lines: Iterable[str]) -> str:
    body = textwrap.indent("\n".join(lines) or "none", "  ")
    return f"{title}\n{body}\n\n"


def _projects(projects: dict) -> Iterator[str]:
    for name, project in sorted(projects.items(), key=lambda item: -item[1]["seconds"]):
        counts = f"{project['files']:5} files {len(project['findings']):4} findings"
        yield f"{project['seconds']:6.1f} s {counts}  {name}"


def _rules(findings: list[dict]) -> Iterator[str]:
    for code, rule in sorted({(finding["code"], finding["rule"]) for finding in findings}):
        fixes = Counter(f["fix"] and f["fix"]["safety"] for f in findings if f["code"] == code)
        kinds = f"{fixes['safe']} safe, {fixes['unsafe']} unsafe, {fixes[None]} without a fix"
        yield f"{code} {rule:22} {fixes.total():4}  ({kinds})"


def _unrestored(mutants: list[dict]) -> Iterator[str]:
    for mutant in mutants:
        if mutant["outcome"] != RESTORED:
            place = f"{mutant['project']}/{mutant['path']}:{mutant['line']}"
            yield f"{place} {mutant['kind']}: {mutant['outcome']}"
            yield textwrap.indent(f"{mutant['code']}\n{mutant['detail']}".strip(), "    ")


def _recall(report: dict) -> Iterator[str]:
    for label, kinds in [*((kind, [kind]) for kind in KINDS), ("all", KINDS)]:
        outcomes = Counter(m["outcome"] for m in report["mutants"] if m["kind"] in kinds)
        if tried := outcomes.total():
            restored = outcomes.pop(RESTORED, 0)
            sites = sum(report["sites"].get(kind, 0) for kind in kinds)
            rest = "".join(f"; {count} {outcome}" for outcome, count in outcomes.most_common())
            yield f"{label:14} {restored}/{tried} = {restored / tried:.0%}, of {sites} sites{rest}"
