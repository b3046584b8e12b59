"""A script or notebook as Python text, and the way back to its bytes."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from gradfix._source import encoding, parsing, pastes, reserved
from gradfix._source.magics import Masked, mask_magics, written_module
from gradfix._source.reading import UnreadableError, check_size, is_notebook, read_bytes
from gradfix._source.span import Splice
from gradfix._source.text import LINE_END, apply_splices, narrowed, opener_for, splices_between

__all__ = ["Document", "Position", "UnreadableError", "read_bytes"]

_CELL_SEPARATOR = "...\n"  # a statement, so that no comment seems to belong to the next cell


class Position(NamedTuple):
    """A place as the user counts it: from 1, in characters, within the cell of a notebook."""

    line: int
    column: int
    cell: int | None
    excerpt: str


class LeftOut(NamedTuple):
    """A cell that does not parse."""

    cell: int
    source: str
    reason: str


@dataclass(frozen=True)
class Part:
    """What the user wrote in a script or in one cell, and where it stands in `Document.text`."""

    source: str
    start: int = 0
    first_line: int = 1
    cell: int | None = None
    masks: tuple[tuple[int, int], ...] = ()  # stretches of `source` that `text` shows otherwise

    @cached_property
    def lines(self) -> list[str]:
        return LINE_END.split(self.source)

    def admits(self, splice: Splice) -> bool:
        start, end = splice.start - self.start, splice.end - self.start
        if start < 0 or end > len(self.source):
            return False
        return not any(start < last and first < end for first, last in self.masks)


@dataclass(frozen=True)
class Document:
    path: Path
    data: bytes
    text: str  # what `ast` parses; line ends as in the file
    left_out: tuple[LeftOut, ...] = ()
    parts: tuple[Part, ...] = ()
    repeated: tuple[range, ...] = ()  # the lines of `text` that a magic runs over and over

    @property
    def is_notebook(self) -> bool:
        return is_notebook(self.path)

    @property
    def masked(self) -> tuple[str, ...]:
        return tuple(f"cell {cell}: {reason}" for cell, _, reason in self.left_out)

    @cached_property
    def runs_other_code(self) -> bool:
        """Whether a cell that is left out, or a magic, may define names that `text` lacks."""
        magic = re.compile(r"(?m)^\s*%+(run|load|store|pylab|capture)\b")
        return bool(self.left_out) or any(p.masks and magic.search(p.source) for p in self.parts)

    @classmethod
    def from_bytes(cls, path: Path, data: bytes) -> Document:
        """Raises UnreadableError for what is neither text nor a Python notebook."""
        check_size(len(data), notebook=is_notebook(path))
        if is_notebook(path):
            return _join_cells(path, data)
        source = encoding.decode(data)
        code = reserved.renamed(source)
        pasted = pastes.as_python(code) or Masked(code, (), ())
        opener = opener_for(pasted.code)
        first_line = 1 + bool(opener)
        part = Part(source, len(opener), first_line, None, pasted.masks)
        repeated = _repeated_lines(source, pasted, first_line)
        return cls(path, data, opener + pasted.code, (), (part,), tuple(repeated))

    @cached_property
    def lines(self) -> list[str]:
        """The lines of `text` without their ends; `ast`'s line 1 comes first."""
        return LINE_END.split(self.text)

    def parse(self) -> ast.Module:
        opened = self._parts[0].cell is None and self._parts[0].start > 0
        tree = parsing.parse(self.text, hidden_lines=opened)
        if opened and len(tree.body) > 1:
            raise UnreadableError(
                f"syntax error on line {tree.body[1].lineno - 1}: "
                "it is indented less than the first statement"
            )
        return tree

    def position(self, line: int, column: int) -> Position:
        """Translate a place from `ast`'s way of counting."""
        index = bisect_right(self._parts, line, key=lambda part: part.first_line)
        part = self._parts[max(index - 1, 0)]
        row = line - part.first_line
        last_row = len(part.lines) - (1 if part.cell is None else 2)
        if not 0 <= row <= last_row:  # a line that only `text` has
            row = min(max(row, 0), last_row)
            return Position(row + 1, 1, part.cell, part.lines[row])
        before = self.lines[line - 1].encode()[:column].decode(errors="ignore")
        return Position(row + 1, len(before) + 1, part.cell, part.lines[row])

    def spliced(self, splices: Sequence[Splice]) -> Document:
        """The document after these disjoint changes; no other byte differs.

        Insertions at one offset keep their order. Raises UnreadableError for a change that the
        file cannot hold.
        """
        ordered = sorted(splices, key=lambda splice: splice[:2])
        if any(one.end > other.start for one, other in pairwise(ordered)):
            raise ValueError("splices overlap")
        if not ordered:
            return self
        if any(reserved.ASYNC in splice.text for splice in ordered):
            raise UnreadableError("the change would move an `async=` that is still to be renamed")
        changes = self._by_part(ordered)
        if is_notebook(self.path):
            from gradfix._source.notebook import splice_cells

            data = splice_cells(self.data, {p.cell: s for p, s in changes.items() if p.cell})
        else:
            part = self._parts[0]
            own, code = changes.get(part, []), self.text[part.start :]
            if pastes.has_prompts(part.source, code):
                pasted = pastes.with_prompts(part.source, code, apply_splices(code, own))
                own = splices_between(part.source, pasted)
            data = encoding.splice_bytes(self.data, part.source, own)
        result = Document.from_bytes(self.path, data)
        wanted = apply_splices(self.text, ordered)
        # A cell that has been emptied leaves `text`, and takes its separator along.
        if result.text != wanted and _code_lines(result.text) != _code_lines(wanted):
            raise UnreadableError("the changed file would not read back as intended")
        return result

    @property
    def _parts(self) -> tuple[Part, ...]:
        return self.parts or (Part(self.text),)

    def _by_part(self, splices: Sequence[Splice]) -> dict[Part, list[Splice]]:
        changes: dict[Part, list[Splice]] = {}
        for whole in splices:
            for splice in [whole] if self._owner(whole) else narrowed(self.text, whole):
                part = self._owner(splice)
                if part is None:
                    raise UnreadableError(
                        "the change would damage a magic command or the border of a cell"
                        if is_notebook(self.path)
                        else "the change reaches outside the indented snippet"
                    )
                local = Splice(splice.start - part.start, splice.end - part.start, splice.text)
                changes.setdefault(part, []).append(local)
        return changes

    def _owner(self, splice: Splice) -> Part | None:
        index = bisect_right(self._parts, splice.start, key=lambda part: part.start)
        part = self._parts[max(index - 1, 0)]
        return part if part.admits(splice) else None


def _code_lines(text: str) -> list[str]:
    return [line for line in LINE_END.split(text) if line.strip() not in ("", "...")]


@lru_cache(maxsize=4096)  # a notebook is read again after each edit
def _as_python(cell: str) -> Masked | None:
    python = mask_magics(reserved.renamed(cell))
    if python is None or cell.isspace():
        return None
    opener = opener_for(python.code)
    parsing.parse(opener + python.code, hidden_lines=bool(opener))
    return python


def _repeated_lines(source: str, python: Masked, first_line: int) -> Iterator[range]:
    for stretch in python.repeated:
        first, last = (first_line + len(LINE_END.findall(source, 0, at)) for at in stretch)
        yield range(first, last + (stretch[1] < len(source)))


def _without_own_imports(python: Masked, written: Collection[str]) -> Masked:
    """What an earlier cell has written to a file is defined already, since the cells are joined."""
    imports = re.finditer(
        r"(?m)^[ \t]*(from ([\w.]+) import [\w, *]+?)[ \t]*(?=[#\r\n])", python.code
    )
    masks = [
        Splice(*match.span(1), "...".ljust(len(match[1])))
        for match in imports
        if match[2].rpartition(".")[2] in written and " as " not in match[1]
    ]
    code = apply_splices(python.code, masks)
    return Masked(code, (*python.masks, *(mask[:2] for mask in masks)), python.repeated)


def _join_cells(path: Path, data: bytes) -> Document:
    from gradfix._source.notebook import code_cells

    pieces: list[str] = []
    parts, masked, repeated = [], [], list[range]()
    size, line = 0, 1
    cells, modules = code_cells(data), set[str]()
    for cell, written in cells.items():
        source, module = written + "\n", written_module(written)
        if module and any(re.search(rf"import {module}\b", other) for other in cells.values()):
            continue  # its callers reach it by a name that the joined cells would not have
        check_size(size + len(source))
        try:
            python = _as_python(source)
        except UnreadableError as error:
            masked.append(LeftOut(cell, source, str(error)))
            continue
        if python is None:
            continue
        python = _without_own_imports(python, modules) if modules else python
        modules.update([module] if module else ())
        opener = opener_for(python.code)
        lead = (_CELL_SEPARATOR if pieces else "") + opener
        first_line = line + len(LINE_END.findall(lead))
        parts.append(Part(source, size + len(lead), first_line, cell, python.masks))
        repeated += _repeated_lines(source, python, first_line)
        pieces.append(lead + python.code)
        size += len(pieces[-1])
        line = first_line + len(LINE_END.findall(source))
    return Document(path, data, "".join(pieces), tuple(masked), tuple(parts), tuple(repeated))
