"""A result as one page that needs no other file, and runs no script."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from importlib.resources import files

from gradfix._report import coverage
from gradfix._report.order import fixes_in_order
from gradfix._report.picture import draw_flow
from gradfix._report.side_by_side import as_text, side_by_side
from gradfix._report.story import location, unsaid, window
from gradfix._report.style import counted
from gradfix._results import Finding, Fix, Place, Result
from gradfix._version import __version__

_CODE_SPAN = re.compile(r"`([^`]+)`")
_LEGEND = (
    '<figcaption><span class="forward">→ forward, in the order of the calls</span> '
    '<span class="backward">← gradients</span></figcaption>'
)


def render_html(result: Result) -> str:
    fixed = fixes_in_order(result)
    left = [finding for finding in result.findings if not finding.included]
    title = _title(result, len(fixed))
    sheet = files("gradfix._report").joinpath("page.css").read_text(encoding="utf-8")
    lines = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">",
        f"<title>gradfix: {title}</title><style>\n{sheet}</style></head><body>",
        f"<header><p>gradfix {__version__}</p><h1>{title}</h1>",
        f"<p>{counted(len(result.findings), 'finding')} in the "
        f"{counted(result.files_checked, 'file')} checked; {len(left) or 'none'} left. "
        f"{coverage.tally(result, with_hint=False)}</p>",
        "</header><main>",
        *_body(result, fixed, left),
        "</main></body></html>",
    ]
    return "\n".join(lines)


def _title(result: Result, fixes: int) -> str:
    if not fixes:
        return "No changes" if result.findings else "Nothing found"
    return f"{fixes} {'fix' if fixes == 1 else 'fixes'} in {counted(len(result.changes), 'file')}"


def _body(result: Result, fixed: Sequence[Finding], left: Sequence[Finding]) -> Iterator[str]:
    numbered = list(enumerate([*fixed, *left], 1))
    numbers = {finding.id: number for number, finding in numbered}
    if len(numbered) > 1:
        yield from _contents(numbered)
    for heading, part in (("Fixes", numbered[: len(fixed)]), ("Left", numbered[len(fixed) :])):
        if part:
            yield f"<h2>{heading}</h2>"
        for number, finding in part:
            yield from _card(number, finding, numbers)
    if len(fixed) > 1 or any(finding.fix and not finding.fix.changes for finding in fixed):
        yield '<h2>All fixes together</h2><section class="card" id="together">'
        yield from (line for change in result.changes for line in side_by_side(change))
        yield "</section>"
    if missed := coverage.unfollowed(result):
        yield "<h2>Not followed in full</h2><ul>"
        for entry in missed:
            place, reason = as_text(coverage.where(entry)), _prose(entry.reason or "")
            yield f"<li><code>{place}</code>: {reason}</li>"
        yield "</ul>"
    if result.skipped:
        yield "<h2>Not analysed</h2><ul>"
        for skipped in result.skipped:
            yield f"<li><code>{as_text(skipped.path)}</code>: {as_text(skipped.reason)}</li>"
        yield "</ul>"


def _contents(numbered: Sequence[tuple[int, Finding]]) -> Iterator[str]:
    yield '<nav class="card"><table>'
    for number, finding in numbered:
        summary = _prose(finding.fix.description) if finding.fix and finding.included else "left"
        link = f'<a href="#finding-{number}">{as_text(location(finding.place))}</a>'
        yield f"<tr><td>{number}</td><td>{_badge(finding)}</td>"
        yield f"<td>{link}</td><td>{summary}</td></tr>"
    yield "</table></nav>"


def _card(number: int, finding: Finding, numbers: Mapping[str, int]) -> Iterator[str]:
    yield f'<section class="card" id="finding-{number}"><div class="reason">'
    yield f'<p class="where">{_badge(finding)} <code>{as_text(location(finding.place))}</code></p>'
    yield f"<h3>{number}. {_prose(finding.message[:1].upper() + finding.message[1:])}</h3>"
    if finding.flow and finding.flow.networks:
        flow = finding.flow if finding.fix else replace(finding.flow, cut_after=None)
        yield f"<figure>{draw_flow(flow, is_waste=finding.severity == 'warning')}{_LEGEND}</figure>"
    if story := finding.related or (() if finding.fix else (finding.place,)):
        yield '<ol class="story">'
        yield from (_stop(place) for place in story)
        yield "</ol>"
    yield "<dl>"
    if finding.raises:
        yield f"<dt>PyTorch raises</dt><dd>{as_text(finding.raises)}</dd>"
    if finding.fix:
        yield from _fix(finding.fix, finding.included, numbers)
    for sentence in unsaid(finding, finding.fix.effect if finding.fix else ""):
        yield f"<dt>Assumes</dt><dd>{_prose(sentence)}</dd>"
    if finding.advice:
        yield f"<dt>Advice</dt><dd>{_prose(finding.advice)}</dd>"
    yield "</dl></div>"
    for change in finding.fix.changes if finding.fix else ():
        yield from side_by_side(change)
    yield "</section>"


def _fix(fix: Fix, is_included: bool, numbers: Mapping[str, int]) -> Iterator[str]:
    label = "Fix" if fix.safety == "safe" else "Unsafe fix"
    hint = "" if is_included or fix.safety == "safe" else " (with <code>--unsafe-fixes</code>)"
    yield f"<dt>{label}</dt><dd><strong>{_prose(fix.description)}</strong>{hint}</dd>"
    yield f"<dt>Effect</dt><dd>{_prose(fix.effect)}</dd>"
    if earlier := sorted(numbers[other] for other in fix.requires if other in numbers):
        links = ", ".join(f'<a href="#finding-{number}">fix {number}</a>' for number in earlier)
        yield f"<dt>Builds on</dt><dd>{links}</dd>"


def _stop(place: Place) -> str:
    text, start, end = window(place)
    excerpt = (
        f"{as_text(text[:start].lstrip())}<mark>{as_text(text[start:end])}</mark>"
        f"{as_text(text[end:])}"
    )
    where = f'<span class="place">{as_text(location(place))}</span>'
    return f"<li>{_prose(place.message)} {where}<pre>{excerpt}</pre></li>"


def _badge(finding: Finding) -> str:
    words = f"{finding.severity} {finding.code} {finding.rule}"
    return f'<span class="badge {finding.severity}">{as_text(words)}</span>'


def _prose(text: str) -> str:
    return _CODE_SPAN.sub(r"<code>\1</code>", as_text(" ".join(text.split("\n"))))
