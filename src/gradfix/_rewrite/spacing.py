"""Which blank lines go when the statements between them do."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

import libcst as cst

from gradfix._rewrite.paragraphs import Paragraph, Row
from gradfix._rewrite.tree import Tree


def is_blank(tree: Tree, row: Row) -> bool:
    """A line with a form feed is not: it is a page break."""
    if not isinstance(row, cst.EmptyLine) or row.comment:
        return False
    return row not in tree.ranges or "\f" not in tree.text_of(row)


def is_set_apart(tree: Tree, paragraph: Paragraph) -> bool:
    """Whether it opens with a blank line and a comment. It then keeps a blank line above it."""
    return bool(paragraph.heading and paragraph.loose) and is_blank(tree, paragraph.loose[-1])


def closed_up(tree: Tree, rows: Sequence[Row | None]) -> Iterator[Row]:
    """The rows of a block without its holes, `None`. Of the gaps around them, one stays."""
    places = [index for index, row in enumerate(rows) if not isinstance(row, cst.EmptyLine)]
    for _, run in groupby(enumerate(rows), lambda pair: not pair[1] or is_blank(tree, pair[1])):
        gaps: list[list[Row]] = [[]]
        holes = []
        for index, row in run:
            if row is None:
                holes.append(index)
                gaps.append([])
            else:
                gaps[-1].append(row)
        if holes and holes[-1] == places[-1]:
            yield from gaps[-1]
        else:
            yield from gaps[0] if holes and holes[0] == places[0] else max(gaps, key=len)
