"""The short lines round the findings: what was fixed, left and skipped, and the totals."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from gradfix._report import coverage
from gradfix._report.story import assuming, headline, location, render_finding, unsaid
from gradfix._report.style import Style, Tone, counted
from gradfix._results import Finding, Result

_UNREAD_TRAINING = "; it holds a backward pass, so mend it or list it under `exclude`"


def render_check(result: Result, style: Style) -> Iterator[str]:
    for finding in result.findings:
        yield from render_finding(finding, style)
        yield ""
    yield _total(result, style)


def render_concise(result: Result, style: Style) -> Iterator[str]:
    for finding in result.findings:
        yield headline(finding, style) + style(assuming(finding))
    yield _total(result, style)


def _total(result: Result, style: Style) -> str:
    if not result.findings:
        return _nothing_found(result, style)
    errors = sum(finding.severity == "error" for finding in result.findings)
    tally = {"error": errors, "warning": len(result.findings) - errors}
    found = " and ".join(counted(number, kind) for kind, number in tally.items() if number)
    total = f"Found {found} in {_scope(result)}."
    if fixable := sum(finding.included for finding in result.findings):
        total += f" `gradfix apply` fixes {fixable}."
    return style(f"{total}{_unsafe_hint(result)} {coverage.tally(result)}", "strong")


def render_repairs(
    result: Result,
    style: Style,
    *,
    dry_run: bool,
    unwritten: Mapping[str, str] | None = None,
    declined: Collection[str] = (),
) -> Iterator[str]:
    """`unwritten` gives the reason for each path whose changes could not be written.

    `declined` holds the ids of the findings whose fixes the user said no to.
    """
    unwritten = unwritten or {}
    fixed, left = [], []
    for finding in result.findings:
        changes = finding.fix.changes if finding.fix else ()
        blocked = any(change.path in unwritten for change in changes)
        if finding.fix and finding.included and not blocked:
            verb = "would fix" if dry_run else "fixed"
            fixed.append(_entry(verb, "good", finding, finding.fix.description, style))
        elif finding.fix and finding.id in declined:
            remedy = f"declined: {finding.fix.description}"
            left.append(_entry("left", finding.severity, finding, remedy, style))
        else:
            remedy = "its fix was not written" if finding.included else _remedy(finding)
            left.append(_entry("left", finding.severity, finding, remedy, style))
    for entry in (*fixed, *left):
        yield from entry
    for path, reason in unwritten.items():
        yield f"{style('error:', 'error')} {style(f'could not fix {path}: {reason}')}"
    if not result.findings:
        yield _nothing_found(result, style)
        return
    files = sum(change.path not in unwritten for change in result.changes)
    total = f"{'Would fix' if dry_run else 'Fixed'} {counted(len(fixed), 'finding')}"
    if files:
        total += f" in {counted(files, 'file')}"
    total += f"; {len(left) or 'none'} left.{_unsafe_hint(result, declined)}"
    yield style(f"{total} {coverage.tally(result)}", "strong")


def render_skipped(result: Result, style: Style) -> Iterator[str]:
    for skipped in result.skipped:
        is_error = skipped.failure or skipped.has_backward
        label = style("error:", "error") if is_error else style("skipped", "warning")
        hint = _UNREAD_TRAINING if skipped.has_backward and not skipped.failure else ""
        yield f"{label} {style(f'{skipped.path}: {skipped.reason}{hint}')}"


def render_notes(result: Result, style: Style) -> Iterator[str]:
    for note in result.notes:
        yield f"{style('note', 'frame')} {style(f'{location(note.place)}: {note.message}')}"
    yield from coverage.render_reasons(result, style)


def _entry(verb: str, tone: Tone, finding: Finding, remedy: str, style: Style) -> list[str]:
    title = f"{location(finding.place)}: {finding.code} {finding.rule}: {finding.message}"
    assumed = [f"assumes: {sentence}" for sentence in unsaid(finding, remedy)]
    details = [f"    {style(line)}" for line in (*remedy.split("\n"), *assumed) if line]
    return [f"{style(verb, tone)} {style(title)}", *details]


def _remedy(finding: Finding) -> str:
    if _needs_consent(finding) and finding.fix:
        return f"with --unsafe-fixes: {finding.fix.description}\n{finding.fix.effect}"
    if finding.fix:
        return finding.advice or f"held back: {finding.fix.description}"
    return finding.advice or ""


def _needs_consent(finding: Finding) -> bool:
    return finding.fix is not None and finding.fix.safety == "unsafe" and not finding.included


def _unsafe_hint(result: Result, declined: Collection[str] = ()) -> str:
    waiting = sum(_needs_consent(f) and f.id not in declined for f in result.findings)
    return f" {waiting} can be fixed with --unsafe-fixes." if waiting else ""


def _nothing_found(result: Result, style: Style) -> str:
    complete = result.files_checked and not result.skipped and not coverage.unfollowed(result)
    text = f"Nothing found in {_scope(result)}. {coverage.tally(result)}"
    return style(text, "good" if complete else "strong")


def _scope(result: Result) -> str:
    skipped = f" ({len(result.skipped)} skipped)" if result.skipped else ""
    return counted(result.files_checked, "file") + skipped
