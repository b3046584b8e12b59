"""Which blank lines go when the statements between them do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradfix._rewrite.layout import is_blank
from gradfix._rewrite.pieces import Patch
from gradfix._rewrite.source import Source


class Hole(NamedTuple):
    """Lines that vanish with nothing in their place."""

    first: int
    last: int
    opens_block: bool
    closes_block: bool


def spare_blank_lines(source: Source, holes: list[Hole]) -> Iterator[Patch]:
    for run in _runs(source, sorted(holes)):
        gaps = [_blanks_above(source, hole.first) for hole in run]
        gaps.append(_blanks_below(source, run[-1].last))
        closing = [index for index, hole in enumerate(run) if hole.closes_block]
        if closing:
            staying = max(gaps[closing[-1] + 1 :], key=len)
        else:
            staying = gaps[0] if run[0].opens_block else max(gaps, key=len)
        for gap in gaps:
            if gap and gap is not staying:
                yield Patch(source.line_start(gap.start), source.line_start(gap.stop))


def _runs(source: Source, holes: list[Hole]) -> Iterator[list[Hole]]:
    """Holes with only blank lines between them."""
    run: list[Hole] = []
    for hole in holes:
        if run and _blanks_below(source, run[-1].last).stop != hole.first:
            yield run
            run = []
        run.append(hole)
    if run:
        yield run


def _blanks_above(source: Source, line: int) -> range:
    first = line
    while is_blank(source, first - 1):
        first -= 1
    return range(first, line)


def _blanks_below(source: Source, line: int) -> range:
    last = line
    while is_blank(source, last + 1):
        last += 1
    return range(line + 1, last + 1)
