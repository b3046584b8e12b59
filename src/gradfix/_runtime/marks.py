"""Puts a call before each changed piece of code, so that a run shows which fixes it executed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import accumulate
from pathlib import Path

from gradfix._results import FileChange, Finding, Result
from gradfix._runtime.alignment import align
from gradfix._runtime.units import Unit, units_of
from gradfix._source.encoding import decode
from gradfix._source.text import LINE_END

MARKER = "__gradfix_mark__"


@dataclass(frozen=True)
class Source:
    shown: str
    run: str  # the same lines, with any marks


@dataclass(frozen=True, kw_only=True)
class Versions:
    original: Mapping[Path, Source]
    fixed: Mapping[Path, Source]
    marks: Sequence[tuple[Finding, frozenset[int]]]  # for each included finding


def prepare(result: Result) -> Versions:
    findings = [finding for finding in result.findings if finding.included]
    marks: list[set[int]] = [set() for _ in findings]
    original, fixed, first = {}, {}, 0
    for change in result.changes:
        if change.location.suffix == ".ipynb":  # a kernel is sent its cells; it loads no file
            continue
        before, after = _text(change.before), _text(change.after)
        final = units_of(after)
        changed = _changed(units_of(before), final)
        owned = [set(_own_units(finding, change, final)) for finding in findings]
        unclaimed = changed.difference(*owned)
        for finding, own, numbers in zip(findings, owned, marks, strict=True):
            if finding.path == change.path and not (finding.fix and finding.fix.changes):
                own = unclaimed  # it has no diff of its own
            numbers.update(first + index for index in own)
        anchors = {first + i: final[i].anchor for i in sorted(changed.union(*owned))}
        original[change.location] = Source(before, before)
        fixed[change.location] = Source(after, _with_marks(after, anchors))
        first += len(final)
    by_finding = list(zip(findings, map(frozenset, marks), strict=True))
    return Versions(original=original, fixed=fixed, marks=by_finding)


def _text(data: bytes) -> str:
    return LINE_END.sub("\n", decode(data))


def _changed(old: Sequence[Unit], new: Sequence[Unit]) -> set[int]:
    """The units of `new` that were edited or added or, failing that, stand by one removed."""
    pairs = align(old, new)
    changed = set(range(len(new))) - {j for i, j in pairs.items() if old[i].text == new[j].text}
    if not changed:
        for gone in set(range(len(old))) - pairs.keys():
            siblings = [i for i in pairs if old[i].shape[:-1] == old[gone].shape[:-1]]
            if siblings:
                changed.add(pairs[min(siblings, key=lambda i: abs(i - gone))])
    return {index for index in changed if new[index].anchor is not None}


def _own_units(finding: Finding, whole: FileChange, final: Sequence[Unit]) -> Iterator[int]:
    for change in finding.fix.changes if finding.fix else ():
        if change.location != whole.location:
            continue
        alone = units_of(_text(change.after))
        pairs = align(alone, final)
        added = [j for j in sorted({*range(len(final))} - {*pairs.values()}) if final[j].anchor]
        for index in _changed(units_of(_text(change.before)), alone):
            if index in pairs:
                yield pairs[index]
            elif added:  # another fix has moved it
                likeness = {j: _likeness(alone[index], final[j]) for j in added}
                yield max(likeness, key=likeness.__getitem__)


def _likeness(one: Unit, other: Unit) -> float:
    return SequenceMatcher(None, one.text.split(), other.text.split(), autojunk=False).ratio()


def _with_marks(text: str, anchors: Mapping[int, ast.stmt | ast.expr | None]) -> str:
    data = text.encode()  # columns count bytes
    starts = [0, *accumulate((len(line) + 1 for line in data.split(b"\n")), initial=0)]
    insertions: list[tuple[int, str]] = []
    for number, node in anchors.items():
        if node is None:
            continue
        start = starts[node.lineno] + node.col_offset
        if isinstance(node, ast.stmt):
            insertions.append((start, f"{MARKER}({number}); "))
        else:
            end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
            insertions += [(start, f"({MARKER}({number}) or ("), (end, "))")]
    pieces, done = [], 0
    for at, insertion in sorted(insertions, key=lambda pair: pair[0]):
        pieces += [data[done:at].decode(), insertion]
        done = at
    return "".join([*pieces, data[done:].decode()])
