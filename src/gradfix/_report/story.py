"""A finding told as a compiler would tell it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradfix._report.changes import code_diffs, diff_line
from gradfix._report.style import Style, Tone, counted
from gradfix._results import Finding, Fix, Place

_EXCERPT_LENGTH = 160
_PREVIEW_LINES = 12


def location(place: Place) -> str:
    cell = "" if place.cell is None else f"cell {place.cell}:"
    return f"{place.path}:{cell}{place.line}:{place.column}"


def headline(finding: Finding, style: Style) -> str:
    label = style(f"{finding.severity} {finding.code} {finding.rule}:", finding.severity)
    return f"{style(location(finding.place) + ':', 'strong')} {label} {style(finding.message)}"


def assuming(finding: Finding) -> str:
    """For a report of one line."""
    return f" (assumes: {' '.join(finding.assumptions)})" if finding.assumptions else ""


def unsaid(finding: Finding, told: str) -> list[str]:
    """The assumptions that this text, such as a fix's effect, does not spell out already."""
    return [sentence for sentence in finding.assumptions if sentence[1:-1] not in told]


def render_finding(finding: Finding, style: Style, *, preview: bool = True) -> Iterator[str]:
    yield headline(finding, style)

    stops = _stops(finding)
    margin = " " * max(len(str(place.line)) for place, _ in stops)
    bar = style(f" {margin} |", "frame")
    yield bar
    previous = None
    for place, tone in stops:
        here = previous or finding.place
        if (place.path, place.cell) != (here.path, here.cell):
            yield style(f" {margin}--> {location(place)}", "frame")
        excerpt, start, end = window(place)
        if previous is None or _line_of(previous) != _line_of(place) or excerpt != place.excerpt:
            yield f"{style(f' {place.line:>{len(margin)}} |', 'frame')} {style(excerpt)}"
        marks = ("-" if tone == "frame" else "^") * max(style.width(excerpt[start:end]), 1)
        caption = style(f"{marks} {place.message}".rstrip(), tone)
        yield f"{bar} {' ' * style.width(excerpt[:start])}{caption}"
        previous = place
    yield bar
    yield from (f" {margin} {line}" for line in _verdict(finding, style, preview))


def _stops(finding: Finding) -> list[tuple[Place, Tone]]:
    """The story in order, then the place to change, unless the story already passes it."""
    story = list(finding.related)
    if len(story) > 1:
        story = [replace(p, message=f"{n}. {p.message}") for n, p in enumerate(story, 1)]
    main = replace(finding.place, message="")
    stops: list[tuple[Place, Tone]] = [
        (place, finding.severity if replace(place, message="") == main else "frame")
        for place in story
    ]
    told = any(tone != "frame" for _, tone in stops)
    if not told or (finding.place.message and finding.place not in finding.related):
        stops.append((finding.place, finding.severity))
    return stops


def _line_of(place: Place) -> tuple[str, int | None, int]:
    return place.path, place.cell, place.line


def window(place: Place) -> tuple[str, int, int]:
    """As much of the line as is worth showing, and the stretch of it to underline."""
    text, start = place.excerpt, place.column - 1
    end = place.end_column - 1 if place.end_line == place.line else len(text.rstrip())
    if len(text) > _EXCERPT_LENGTH and start > _EXCERPT_LENGTH // 2:
        cut = start - _EXCERPT_LENGTH // 4
        text, start, end = "..." + text[cut:], start - cut + 3, end - cut + 3
    if len(text) > _EXCERPT_LENGTH:
        text = text[:_EXCERPT_LENGTH] + "..."
    return text, start, end


def _verdict(finding: Finding, style: Style, preview: bool) -> Iterator[str]:
    if finding.raises:
        yield from _remark("PyTorch raises", finding.raises, "strong", style)
    if fix := finding.fix:
        if fix.safety == "safe":
            yield from _remark("fix", fix.description, "good", style)
        else:
            label = "unsafe fix" if finding.included else "fix, with --unsafe-fixes"
            yield from _remark(label, fix.description, "warning", style)
        if preview:
            yield from (f"    {line}" for line in _preview(fix, finding.path, style))
        if fix.effect:
            yield from _remark("effect", fix.effect, "strong", style)
    for sentence in unsaid(finding, fix.effect if fix else ""):
        yield from _remark("assumes", sentence, "warning", style)
    if finding.advice:
        yield from _remark("advice", finding.advice, "strong", style)


def _remark(label: str, text: str, tone: Tone, style: Style) -> Iterator[str]:
    first, *rest = text.split("\n")
    yield f"{style('=', 'frame')} {style(label + ':', tone)} {style(first)}"
    yield from (f"  {style(line)}" for line in rest)


def _changed_lines(diff: list[str]) -> list[str]:
    """A move makes sense only with the lines beside its two places."""
    removed, added = ({line[1:].strip() for line in diff if line[0] == sign} for sign in "-+")
    reach = 1 if (removed & added) - {""} else 0
    changed = [at for at, line in enumerate(diff) if line[0] in "+-"]
    shown = {at + step for at in changed for step in range(-reach, reach + 1)}
    lines: list[str] = []
    for at, line in enumerate(diff):
        if at in shown and line[0] != "@":
            lines += [" ..."] if reach and lines and at - 1 not in shown else []
            lines.append(line)
    return lines


def _preview(fix: Fix, path: str, style: Style) -> list[str]:
    lines = []
    for change in fix.changes:
        if change.path != path or len(fix.changes) > 1:
            lines.append(f"in {change.path}:")
        for _, diff in code_diffs(change):
            lines += [f"{line[0]} {line[1:]}" for line in _changed_lines(diff)]
    if len(lines) > _PREVIEW_LINES:
        lines[_PREVIEW_LINES:] = [f"and {counted(len(lines) - _PREVIEW_LINES, 'more line')}"]
    return [
        diff_line(line if len(line) <= _EXCERPT_LENGTH else line[:_EXCERPT_LENGTH] + "...", style)
        for line in lines
    ]
