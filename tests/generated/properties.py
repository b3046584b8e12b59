"""Holds what gradfix says of a program against what PyTorch does with it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from textwrap import indent

from generated.disguises import Disguise, hidden, misleading
from generated.layouts import arrange, rename
from generated.programs import Program
from generated.runner import Run, run

from gradfix import Finding, GradfixError, Result, check_source
from gradfix._engine.options import Options
from gradfix._engine.pipeline import run_source

PROPERTIES = {
    "false-alarm": "said to raise, but runs",
    "missed": "raises either error, but not said to",
    "silent-miss": "raises either error, with no error found and every pass called followed",
    "wrong-safe-fix": "safe fixes change a running program",
    "still-raises": "raises either error once repaired",
    "repair-breaks": "a repair brings another kind of error",
    "unsettled": "a second pass fixes more",
    "renaming": "renaming changes the verdict",
    "misled": "with misleading names, safe fixes change a running program",
    "blinded": "with a part out of sight, safe fixes change a running program",
    "blind-miss": "with a part out of sight, it raises with no error found and all followed",
    "blind-alarm": "with a part out of sight, it runs but is said to raise, with no assumption",
    "wrapping": "another layout changes which faults are found",
    "wrapping-fix": "another layout changes only the fixes, and what they uncover",
    "internal-error": "gradfix fails",
}
_OF_LAYOUTS = {"wrapping", "wrapping-fix"}


@dataclass
class Trial:
    program: Program
    outcome: str
    is_said_to_raise: bool = False
    codes: list[str] = field(default_factory=list)
    tested: set[str] = field(default_factory=set)
    violations: dict[str, str] = field(default_factory=dict)  # what was seen, by property

    def expect(self, name: str, holds: bool, seen: str) -> None:
        self.tested.add(name)
        if not holds:
            self.violations.setdefault(name, seen)


def examine(program: Program, wanted: Collection[str] = PROPERTIES) -> Trial:
    """Test at least the properties in `wanted`."""
    actual = run(program.source)
    trial = Trial(program, actual.outcome)
    try:
        result = check_source(program.source, unsafe_fixes=False)
        trial.codes = sorted({finding.code for finding in result.findings})
        _test_raising(trial, actual, result)
        if not set(wanted) <= {"false-alarm", "missed", "renaming", *_OF_LAYOUTS}:
            _test_fixes(trial, actual, result, unsafe=False)
            if any(finding.fix and not finding.included for finding in result.findings):
                everything = check_source(program.source, unsafe_fixes=True)
                _test_fixes(trial, actual, everything, unsafe=True)
        if "misled" in wanted:
            _test_disguise(trial, actual, misleading(program.source), "misled")
        if any(name.startswith("blind") for name in wanted):
            _test_disguise(trial, actual, hidden(program.source), "blinded")
        if "renaming" in wanted:
            _test_renaming(trial, result)
        if not _OF_LAYOUTS.isdisjoint(wanted):
            _test_wrapping(trial, result)
        trial.tested.add("internal-error")
    except GradfixError as error:
        trial.expect("internal-error", False, str(error).splitlines()[0])
    return trial


def _test_raising(trial: Trial, actual: Run, result: Result) -> None:
    trial.is_said_to_raise = _is_said_to_raise(trial.program.source, result)
    seen = f"torch: {actual.outcome}; gradfix: {_verdict(result)}"
    if actual.outcome == "runs":
        trial.expect("false-alarm", not trial.is_said_to_raise, seen)
    elif actual.has_broken_graph:
        trial.expect("missed", trial.is_said_to_raise, seen)
        trial.expect("silent-miss", not _is_all_clear(result), seen)


def _is_all_clear(result: Result) -> bool:
    has_error = any(finding.severity == "error" for finding in result.findings)
    return not has_error and {entry.status for entry in result.coverage} == {"followed"}


def _test_disguise(trial: Trial, actual: Run, disguise: Disguise, name: str) -> None:
    result = check_source(disguise.source, unsafe_fixes=False)
    seen = f"torch: {actual.outcome}; gradfix: {_verdict(result)}; for this:\n" + indent(
        f"{disguise.source}# vendor.py ends with: {disguise.vendor.rpartition(chr(10))[2]}", "# "
    )
    if actual.outcome == "runs":
        for change in result.changes:
            trial.expect(
                name, actual.trains_like(run(change.after.decode(), disguise.vendor)), seen
            )
    if not disguise.vendor:
        return
    if actual.outcome == "runs":
        facts = [f for f in _as_written(disguise.source, result) if f.raises and not f.assumptions]
        trial.expect("blind-alarm", not facts, seen)
    elif actual.has_broken_graph:
        trial.expect("blind-miss", not _is_all_clear(result), seen)


def _is_said_to_raise(source: str, result: Result) -> bool:
    """Of the program as written: an error that shows only after a fix does not count."""
    raising = [finding for finding in result.findings if finding.raises]
    if not raising or any(finding.fix and not finding.fix.requires for finding in raising):
        return bool(raising)
    return any(finding.raises for finding in _as_written(source, result))


def _as_written(source: str, result: Result) -> tuple[Finding, ...]:
    """The findings when every fix is turned down."""
    rejected: frozenset[str] = frozenset()
    while made := {finding.id for finding in result.findings if finding.included} - rejected:
        rejected |= made
        options = Options(unsafe_fixes=False, rejected=rejected)
        result = run_source(source.encode(), "<string>", options)
    return result.findings


def _test_fixes(trial: Trial, actual: Run, result: Result, *, unsafe: bool) -> None:
    if not result.changes:
        return
    fixed = result.changes[0].after.decode()
    after = run(fixed)
    seen = (
        f"torch: {actual.outcome}, and after {'all' if unsafe else 'safe'} fixes "
        f"{after.error[:90] or 'runs'}; gradfix: {_verdict(result)}"
    )
    if actual.outcome == "runs" and not unsafe:
        trial.expect("wrong-safe-fix", actual.trains_like(after), seen)
    raising = [finding for finding in result.findings if finding.raises]
    if all(finding.included for finding in raising) and (raising or actual.outcome == "runs"):
        trial.expect("still-raises", not after.has_broken_graph, seen)
    if actual.outcome != "other":
        # Autograd's other errors may have been waiting behind the one that was mended.
        was_masked = actual.outcome != "runs" and after.error.startswith("RuntimeError")
        trial.expect("repair-breaks", after.outcome not in ("no-grad", "other") or was_masked, seen)
    again = check_source(fixed, unsafe_fixes=unsafe)
    trial.expect("unsettled", not again.changes, f"{seen}; then: {_verdict(again)}")


def _test_renaming(trial: Trial, result: Result) -> None:
    ours = _verdict(result)
    theirs = _verdict(check_source(rename(trial.program.source), unsafe_fixes=False))
    seen = f"torch: {trial.outcome}; gradfix: {ours}; renamed: {theirs}"
    trial.expect("renaming", ours == theirs, seen)


def _test_wrapping(trial: Trial, result: Result) -> None:
    program = trial.program
    source = arrange(program.script, program.other_layout)
    other = check_source(source, unsafe_fixes=False)
    ours, theirs = _verdict(result), _verdict(other)
    seen = f"torch: {trial.outcome}; gradfix: {ours}; as {program.other_layout}: {theirs}"
    is_same = _faults(result.findings) == _faults(other.findings) or (
        _faults(_as_written(program.source, result)) == _faults(_as_written(source, other))
    )
    trial.expect("wrapping", is_same, seen)
    if is_same:
        trial.expect("wrapping-fix", ours == theirs, seen)


def _faults(findings: tuple[Finding, ...]) -> list[tuple[str, bool]]:
    return sorted((finding.code, bool(finding.raises)) for finding in findings)


def _verdict(result: Result) -> str:
    return ", ".join(sorted(map(_describe, result.findings))) or "nothing"


def _describe(finding: Finding) -> str:
    fix = f"{finding.fix.safety} fix" if finding.fix else "no fix"
    return f"{finding.code} ({'raises, ' if finding.raises else ''}{fix})"
