"""Puts a call before each changed piece of code, so that a run shows which fixes it executed."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import accumulate, count
from pathlib import Path

from gradfix._results import FileChange, Finding, GradfixError, Result
from gradfix._runtime.alignment import align
from gradfix._runtime.units import Unit, units_of
from gradfix._source.document import Document
from gradfix._source.encoding import decode
from gradfix._source.notebook import code_cells
from gradfix._source.reading import UnreadableError, is_notebook, read_bytes
from gradfix._source.text import LINE_END

MARKER = "__gradfix_mark__"


@dataclass(frozen=True)
class Source:
    shown: str
    run: str  # the same lines, with any marks


@dataclass(frozen=True)
class Version:
    """What is to run in place of what is saved."""

    sources: dict[Path, Source] = field(default_factory=dict)
    cells: list[tuple[str, str]] = field(default_factory=list)  # as saved, and as run


@dataclass(frozen=True, kw_only=True)
class Versions:
    original: Version
    fixed: Version
    marks: Sequence[tuple[Finding, frozenset[int]]]  # for each included finding


def prepare(result: Result) -> Versions:
    findings = [finding for finding in result.findings if finding.included]
    marks: list[set[int]] = [set() for _ in findings]
    original, fixed, first = Version(), Version(), 0
    for change in result.changes:
        before, after = _code(change, change.before), _code(change, change.after)
        final = units_of(after)
        changed = _changed(units_of(before), final)
        owned = [set(_own_units(finding, change, final)) for finding in findings]
        unclaimed = changed.difference(*owned)
        for finding, own, numbers in zip(findings, owned, marks, strict=True):
            if finding.path == change.path and not (finding.fix and finding.fix.changes):
                own = unclaimed  # it has no diff of its own
            numbers.update(first + index for index in own)
        anchors = {first + i: final[i].anchor for i in sorted(changed.union(*owned))}
        marked = _with_marks(after, anchors)
        if is_notebook(change.location):
            _add_cells(change, marked, original, fixed)
        else:
            original.sources[change.location] = Source(before, before)
            fixed.sources[change.location] = Source(after, marked)
        first += len(final)
    by_finding = list(zip(findings, map(frozenset, marks), strict=True))
    return Versions(original=original, fixed=fixed, marks=by_finding)


def _add_cells(change: FileChange, marked: str, original: Version, fixed: Version) -> None:
    """A kernel loads no file: it is sent the cells of whichever version is on disk."""
    before, after = code_cells(change.before), code_cells(change.after)
    document, lines = Document.from_bytes(change.location, change.after), marked.split("\n")
    runs = dict(after)
    for part in document.parts:
        rows = zip(part.lines, count(part.first_line - 1))
        own = (
            lines[at] if at < len(lines) and document.lines[at] == line else line
            for line, at in rows
        )
        runs[part.cell or 0] = "\n".join(list(own)[:-1])
    is_written = read_bytes(change.location) == change.after
    saved = list((after if is_written else before).values())
    if len(before) != len(after):
        raise GradfixError(f"{change.path}: cannot run two versions with other numbers of cells")
    original.cells.extend(zip(saved, before.values(), strict=True))
    fixed.cells.extend(zip(saved, runs.values(), strict=True))


def _code(change: FileChange, data: bytes) -> str:
    try:
        is_joined = is_notebook(change.location)
        text = Document.from_bytes(change.location, data).text if is_joined else decode(data)
    except UnreadableError as error:
        raise GradfixError(f"{change.path}: {error}") from error
    return LINE_END.sub("\n", text)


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
        alone = units_of(_code(change, change.after))
        pairs = align(alone, final)
        added = [j for j in sorted({*range(len(final))} - {*pairs.values()}) if final[j].anchor]
        for index in _changed(units_of(_code(change, change.before)), alone):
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
