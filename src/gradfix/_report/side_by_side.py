"""A change as an HTML table: the old code on the left, the new on the right."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from html import escape
from itertools import groupby, zip_longest

from gradfix._report.changes import code_diffs
from gradfix._report.style import Style
from gradfix._results import FileChange

_VISIBLE = Style()
_HUNK_HEADER = re.compile(r"@@ -(\d+)\S* \+(\d+)")
_TOKEN = re.compile(r"\w+|\s+|.")
_MOST_TOKENS = 400  # comparing longer lines is slow, and nobody reads them
_LEAST_LIKENESS = 0.6
_HEAD = (
    '<table class="diff"><colgroup><col class="number"><col><col class="number"><col></colgroup>'
    '<thead><tr><th colspan="2">{0} <span>before</span></th>'
    '<th colspan="2">{0} <span>after</span></th></tr></thead><tbody>'
)


def as_text(text: str) -> str:
    return escape(_VISIBLE(text))


def side_by_side(change: FileChange) -> Iterator[str]:
    for cell, lines in code_diffs(change):
        yield _HEAD.format(as_text(change.path if cell is None else f"{change.path}, cell {cell}"))
        yield from _rows(lines)
        yield "</tbody></table>"


def _rows(diff: Sequence[str]) -> Iterator[str]:
    old = new = 0
    for kind, group in groupby(diff, key=lambda line: line[0].replace("+", "-")):
        lines = list(group)
        if header := _HUNK_HEADER.match(lines[0]):
            if old or new:
                yield '<tr class="gap"><td colspan="4">⋯</td></tr>'
            old, new = int(header[1]), int(header[2])
            continue
        left = [line[1:] for line in lines if line[0] != "+"]
        right = [line[1:] for line in lines if line[0] != "-"]
        tones = ("same", "same") if kind == " " else ("removed", "added")
        for row, (before, after) in enumerate(zip_longest(left, right)):
            one, other = _marked(before, after)
            cells = _cells(old + row, one, tones[0]) + _cells(new + row, other, tones[1])
            yield f"<tr>{cells}</tr>"
        old, new = old + len(left), new + len(right)


def _cells(number: int, markup: str | None, tone: str) -> str:
    if markup is None:
        return '<td class="none" colspan="2"></td>'
    return f'<td class="number {tone}">{number}</td><td class="code {tone}">{markup}</td>'


def _marked(before: str | None, after: str | None) -> tuple[str | None, str | None]:
    """Both lines as markup, with what differs marked if they are much alike."""
    old, new = _TOKEN.findall(before or ""), _TOKEN.findall(after or "")
    if old and new and old != new and max(len(old), len(new)) <= _MOST_TOKENS:
        matcher = SequenceMatcher(None, old, new, autojunk=False)
        if matcher.ratio() >= _LEAST_LIKENESS:
            steps = matcher.get_opcodes()
            return (
                "".join(_stretch(old[a:b], tag, "del") for tag, a, b, _, _ in steps),
                "".join(_stretch(new[a:b], tag, "ins") for tag, _, _, a, b in steps),
            )
    return before and as_text(before), after and as_text(after)


def _stretch(tokens: Sequence[str], tag: str, element: str) -> str:
    text = as_text("".join(tokens))
    return f"<{element}>{text}</{element}>" if text and tag != "equal" else text
