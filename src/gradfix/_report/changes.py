"""Changes as a person reads them: decoded, coloured, and for a notebook as code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradfix._report.style import Style, Tone
from gradfix._results import FileChange
from gradfix._source.diffs import hunks
from gradfix._source.document import Document
from gradfix._source.text import lines_with_ends

_TONES: dict[str, Tone] = {"+": "added", "-": "removed", "@": "frame"}


def render_changes(changes: Sequence[FileChange], style: Style) -> Iterator[str]:
    for change in changes:
        for cell, lines in code_diffs(change):
            name = change.path if cell is None else f"{change.path}, cell {cell}"
            yield style(f"--- a/{name}", "strong")
            yield style(f"+++ b/{name}", "strong")
            yield from (diff_line(line, style) for line in lines)


def diff_line(line: str, style: Style) -> str:
    return style(line, _TONES.get(line[:1]))


def code_diffs(change: FileChange) -> Iterator[tuple[int | None, list[str]]]:
    """The lines of a diff for the script, or for each changed cell with its number."""
    before, after = _sources(change, change.before), _sources(change, change.after)
    for cell in sorted(before.keys() | after.keys(), key=lambda cell: cell or 0):
        old, new = before.get(cell, ""), after.get(cell, "")
        if old != new:
            yield cell, hunks(_lines(old), _lines(new)).split("\n")[:-1]


def _sources(change: FileChange, data: bytes) -> dict[int | None, str]:
    return {part.cell: part.source for part in Document.from_bytes(change.location, data).parts}


def _lines(source: str) -> list[str]:
    return [line.rstrip("\r\n") + "\n" for line in lines_with_ends(source)]
