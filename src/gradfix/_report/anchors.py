"""Places as a forge counts them: from the repository's root, and in a notebook's raw JSON."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from gradfix._report.story import location, unsaid
from gradfix._results import Finding, Place
from gradfix._source.notebook import file_line
from gradfix._source.reading import UnreadableError, read_bytes
from gradfix._source.roots import repository_root


class Anchor(NamedTuple):
    path: str
    line: int
    end_line: int
    columns: tuple[int, int] | None  # the end is one past the last character


class Anchors:
    def __init__(self, directory: Path, given: Mapping[Path, bytes] | None = None) -> None:
        """`given` holds what was checked in place of a file on disk."""
        self._directory = directory
        self._data: dict[Path, bytes | None] = dict(given or {})
        self.root = repository_root(directory) or directory

    def path(self, path: str) -> str:
        """Absolute, if it lies outside the root."""
        whole = self._location(path)
        is_inside = whole.is_relative_to(self.root)
        return (whole.relative_to(self.root) if is_inside else whole).as_posix()

    def data(self, path: str) -> bytes | None:
        whole = self._location(path)
        if whole not in self._data:
            try:
                self._data[whole] = read_bytes(whole)
            except UnreadableError:
                self._data[whole] = None
        return self._data[whole]

    def of(self, place: Place) -> Anchor:
        path = self.path(place.path)
        if place.cell is None:
            return Anchor(path, place.line, place.end_line, (place.column, place.end_column))
        line = file_line(self.data(place.path) or b"", place.cell, place.line) or 1
        return Anchor(path, line, line, None)

    def _location(self, path: str) -> Path:
        return Path(os.path.normpath(self._directory / path))


def in_cell(place: Place, message: str) -> str:
    """An anchor in a notebook loses the cell, so the message names it."""
    return message if place.cell is None else f"cell {place.cell}, line {place.line}: {message}"


def account(finding: Finding) -> list[str]:
    """The lines that tell a finding where there is no room for excerpts."""
    lines = [in_cell(finding.place, finding.message)]
    lines += [f"{n}. {location(p)}: {p.message}" for n, p in enumerate(finding.related, 1)]
    if finding.raises:
        lines.append(f"PyTorch raises: {finding.raises}")
    if fix := finding.fix:
        label = "Fix" if fix.safety == "safe" else "Unsafe fix"
        order = ", after the fixes that it depends on" if fix.requires else ""
        lines.append(f"{label}{order}: {fix.description}. {fix.effect}")
    lines += [f"Assumes: {sentence}" for sentence in unsaid(finding, "\n".join(lines))]
    if finding.advice:
        lines.append(f"Advice: {finding.advice}")
    return lines
