"""Lines and splices of plain text, counted as Python's parser counts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate

from gradfix._source.span import Splice

# `str.splitlines` also splits at form feeds and U+2028, which the parser does not.
LINE_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_INDENTED = re.compile(r"(?:[ \t\f]*+(?:#[^\r\n]*+)?(?:\r\n|\r|\n))*+[ \t]++[^\s#]")

BLOCK_OPENER = "if 1:"


def lines_with_ends(text: str) -> list[str]:
    return _LINE.findall(text)


def starts_indented(code: str) -> bool:
    return _INDENTED.match(code) is not None


def opener_for(code: str) -> str:
    """The line that lets indented code parse. Dedenting would change multi-line strings."""
    if not starts_indented(code):
        return ""
    line_end = LINE_END.search(code)
    return BLOCK_OPENER + (line_end[0] if line_end else "\n")


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    """Make sorted, disjoint changes."""
    pieces, done = [], 0
    for splice in splices:
        pieces += [text[done : splice.start], splice.text]
        done = splice.end
    return "".join([*pieces, text[done:]])


def narrowed(text: str, splice: Splice) -> Iterator[Splice]:
    """The same change, without the lines and characters that it would only write again."""
    from difflib import SequenceMatcher

    old, new = lines_with_ends(text[splice.start : splice.end]), lines_with_ends(splice.text)
    starts = list(accumulate(map(len, old), initial=splice.start))
    for tag, first, last, new_first, new_last in SequenceMatcher(None, old, new).get_opcodes():
        if tag == "equal":
            continue
        removed, added = "".join(old[first:last]), "".join(new[new_first:new_last])
        head = _shared_length(removed, added)
        tail = _shared_length(removed[head:][::-1], added[head:][::-1])
        yield Splice(starts[first] + head, starts[last] - tail, added[head : len(added) - tail])


def splices_between(before: str, after: str) -> list[Splice]:
    """Small changes that turn one text into the other."""
    old, new = lines_with_ends(before), lines_with_ends(after)
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    start, kept = sum(map(len, old[:head])), sum(map(len, old[len(old) - tail :]))
    return list(
        narrowed(before, Splice(start, len(before) - kept, after[start : len(after) - kept]))
    )


def _shared_length(one: Sequence[str], other: Sequence[str]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differences, min(len(one), len(other)))
