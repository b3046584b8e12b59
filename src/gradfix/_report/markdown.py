"""A result as Markdown, fit to post: nothing that comes from the repository takes effect."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence, Set
from itertools import groupby

from gradfix._report import coverage
from gradfix._report.changes import code_diffs
from gradfix._report.order import by_weight
from gradfix._report.story import unsaid
from gradfix._report.style import JOINER, Style, counted, without_runner_commands
from gradfix._results import Finding, Fix, Place, Result
from gradfix._rules.catalog import RULES

_DIFF_LINES = 60
_LINE_LENGTH = 200
_PROSE_LENGTH = 2_000
_ROOM_FOR_NOTICE = 200

_MARKUP = re.compile(r"[\\`*_\[\]<>&~|$#{}]")
# Forges look for mentions, references, links and emoji after Markdown's escapes are gone.
_SIGIL = re.compile(r"[@#!~%$&:](?=\S)|www(?=\.)|GH(?=-\d)", re.IGNORECASE)
# These count even in code: GitLab reads the raw text, and a squash copies it into a commit.
_CLOSING = re.compile(
    r"(?=(?:clos|fix|resolv|implement|reopen)\w{0,3}:?\s*(?:issues?\s+)?"
    r"(?:[\w./-]*[#!]\d|https?://|GH-\d|(?-i:[A-Z][A-Z0-9_]+)-\d))\w",
    re.IGNORECASE,
)
_WHY_IT_WORKS = {rule.code: rule.why_it_works for rule in RULES}
_visible = Style()


def render_markdown(
    result: Result, *, limit: int | None = None, declined: Set[str] = frozenset()
) -> str:
    """`limit` counts bytes of UTF-8. `declined` has the ids of fixes that were turned down."""
    text = _joined(list(_blocks(result, declined, with_diffs=True)))
    if limit is None or len(text.encode()) <= limit:
        return text
    blocks = list(_blocks(result, declined, with_diffs=False))
    room = limit - _ROOM_FOR_NOTICE
    kept = []
    for block in blocks:  # whole blocks, since half a code span would set its text free
        room -= len(block.encode()) + 2
        if room < 0:
            break
        kept.append(block)
    missing = "the diffs" if kept == blocks else "the diffs and the remaining entries"
    notice = f"**This text was cut to fit the forge's limit:** {missing} are left out."
    return _joined([*kept, f"{notice} `gradfix check` shows everything."])


def _joined(blocks: Sequence[str]) -> str:
    return "\n\n".join(blocks) + "\n"


def _blocks(result: Result, declined: Set[str], *, with_diffs: bool) -> Iterator[str]:
    findings = by_weight(result.findings)
    fixed = [(f, f.fix) for f in findings if f.included and f.fix]
    left = [finding for finding in findings if not finding.included]
    overview = _overview(result, [fix for _, fix in fixed], len(left)) + _stakes(findings)
    yield f"{overview} {coverage.tally(result, with_hint=False)}"
    if fixed:
        yield "## Fixes"
    for number, (_, group) in enumerate(groupby(fixed, key=_likeness), 1):
        alike = list(group)
        yield _explanation(number, *alike[0]) if len(alike) == 1 else _shared(number, alike)
        for finding, fix in alike:
            if len(alike) > 1:
                words = _prose(f"{finding.message}. {fix.description}.")
                yield f"{_where(finding.place)}: {words}"
            if with_diffs:
                yield from _diffs(fix, finding.path)
    if left:
        yield "## Found and left"
    for finding in left:
        title = f"{_where(finding.place)} {finding.code} {finding.rule}"
        is_effect_shown = (
            finding.fix and finding.fix.safety == "unsafe" and finding.id not in declined
        )
        told = finding.fix.effect if finding.fix and is_effect_shown else ""
        details = [
            _why_left(finding, declined),
            *(f"Assumes: {_prose(s)}" for s in unsaid(finding, told)),
        ]
        yield "\n  - ".join([f"- {title}: {_prose(finding.message)}", *details])
    if result.skipped:
        yield "## Not analysed"
    for skipped in result.skipped:
        yield f"- {_code(skipped.path)}: {_prose(skipped.reason)}"


def _overview(result: Result, fixes: Sequence[Fix], left: int) -> str:
    if not result.findings:
        return f"gradfix found nothing in {counted(result.files_checked, 'file')}."
    if not fixes:
        return f"gradfix found {counted(left, 'autograd mistake')}, and makes no change."
    text = (
        f"gradfix repairs {counted(len(fixes), 'autograd mistake')} "
        f"in {counted(len(result.changes), 'file')}"
        + (f", and leaves {left} for you to judge." if left else ".")
    )
    if unsafe := sum(fix.safety == "unsafe" for fix in fixes):
        return f"{text} **{unsafe} of the fixes may change what training computes.**"
    return text


def _stakes(findings: Sequence[Finding]) -> str:
    crashes = [finding for finding in findings if finding.raises]
    if not crashes:
        is_wrong = any(finding.severity == "error" for finding in findings)
        return " **As it stands, the code trains wrongly.**" * is_wrong
    left = sum(not finding.included for finding in crashes)
    rest = f" {counted(left, 'cause')} of that will remain." if left else ""
    return f" **As it stands, training crashes.**{rest}"


def _likeness(entry: tuple[Finding, Fix]) -> object:
    """Warnings that would be explained in the same words share them. An error has its own story."""
    finding, fix = entry
    if finding.severity == "error":
        return finding.id
    return finding.code, fix.safety, fix.effect, finding.assumptions


def _shared(number: int, alike: Sequence[tuple[Finding, Fix]]) -> str:
    finding, fix = alike[0]
    unsafe = " (unsafe)" if fix.safety == "unsafe" else ""
    title = f"### {number}. {finding.code} {finding.rule} in {len(alike)} places{unsafe}"
    return "\n".join([title, "", *_consequences(finding, fix)])


def _consequences(finding: Finding, fix: Fix) -> Iterator[str]:
    if why := _WHY_IT_WORKS.get(finding.code):
        yield from (f"**Why it works:** {why}", "")
    for sentence in unsaid(finding, fix.effect):
        yield from (f"**Assumes:** {_prose(sentence)}", "")
    yield f"**Effect on training:** {_prose(fix.effect)}"


def _explanation(number: int, finding: Finding, fix: Fix) -> str:
    unsafe = " (unsafe)" if fix.safety == "unsafe" else ""
    lines = [
        f"### {number}. {finding.code} {finding.rule} in {_where(finding.place)}{unsafe}",
        "",
        f"**What went wrong:** {_prose(finding.message)}",
        "",
    ]
    for step, place in enumerate(finding.related, 1):
        lines.append(f"{step}. {_where(place)}: {_prose(place.message)}")
    if finding.related:
        lines.append("")
    if finding.raises:
        lines += [f"**PyTorch raises:** {_prose(finding.raises)}", ""]
    lines += [f"**The repair:** {_prose(fix.description)}", ""]
    return "\n".join([*lines, *_consequences(finding, fix)])


def _why_left(finding: Finding, declined: Set[str]) -> str:
    fix = finding.fix
    if finding.id in declined:
        return "Its fix was in a pull request that was closed, so it is not proposed again."
    if fix and fix.safety == "unsafe":
        return f"With `--unsafe-fixes`: {_prose(fix.description)} ({_prose(fix.effect)})"
    if fix:
        return f"Held back: {_prose(fix.description)}"
    return f"Advice: {_prose(finding.advice)}" if finding.advice else "It has no mechanical fix."


def _diffs(fix: Fix, path: str) -> Iterator[str]:
    for change in fix.changes:
        for cell, diff in code_diffs(change):
            lines = [literal(line.rstrip("\r\n"), _LINE_LENGTH) for line in diff]
            if len(lines) > _DIFF_LINES:
                lines[_DIFF_LINES:] = [f"@@ {counted(len(lines) - _DIFF_LINES, 'more line')} @@"]
            if cell is not None or change.path != path or len(fix.changes) > 1:
                yield f"In {_code(change.path)}{'' if cell is None else f', cell {cell}'}:"
            body = "\n".join(lines)
            fence = _fence(body, at_least=3)
            yield f"{fence}diff\n{body}\n{fence}"


def _where(place: Place) -> str:
    cell = "" if place.cell is None else f"cell {place.cell}:"
    return _code(f"{place.path}:{cell}{place.line}")


def _prose(text: str) -> str:
    """One line. What stands between backticks becomes code, and all else plain text."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)", _shortened(" ".join(text.split()), _PROSE_LENGTH))
    return "".join(_code(part) if at % 2 else _plain(part) for at, part in enumerate(parts))


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _SIGIL.sub(_broken, literal(text, _PROSE_LENGTH)))


def _code(text: str) -> str:
    text = literal(text, _PROSE_LENGTH)
    fence = _fence(text, at_least=1)
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def literal(text: str, length: int) -> str:
    return without_runner_commands(_CLOSING.sub(_broken, _visible(_shortened(text, length))))


def _fence(text: str, *, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def _broken(match: re.Match[str]) -> str:
    return match[0] + JOINER
