"""The project with some edits made, and the way back from there to the files as they were read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path

from gradfix._rewrite.edits import Edit
from gradfix._source.project import Project, SourceFile
from gradfix._source.span import Span

Origin = Callable[[int, int], tuple[int, int]]


@dataclass(frozen=True, eq=False)
class Draft:
    project: Project
    origins: Mapping[Path, tuple[Origin, ...]] = field(default_factory=dict)  # latest first

    def file(self, path: Path) -> SourceFile:
        file = self.project.parsed(path)
        assert file is not None
        return file

    @property
    def changed(self) -> dict[Path, bytes]:
        return {path: self.file(path).document.data for path in self.origins}

    def edited(self, edits: Iterable[Edit]) -> Draft:
        """Raises RewriteError."""
        from gradfix._rewrite.apply import rewrite

        files, origins = {}, dict(self.origins)
        for path, own in _by_path(edits).items():
            result = rewrite(self.file(path).document, self.file(path).tree, own)
            files[path] = SourceFile(path, result.document, result.tree)
            origins[path] = (result.origin, *origins.get(path, ()))
        return Draft(self.project.with_files(files), origins)

    def previewed(self, edits: Iterable[Edit]) -> dict[Path, bytes]:
        """The files that these edits change, unchecked. Raises RewriteError."""
        from gradfix._rewrite.apply import preview

        return {
            path: preview(self.file(path).document, self.file(path).tree, own)
            for path, own in _by_path(edits).items()
        }

    def text_at(self, span: Span) -> bytes:
        """Of its first line."""
        end = span.end_column if span.end_line == span.line else None
        return self.file(span.path).document.lines[span.line - 1].encode()[span.column : end]

    def has_shifted(self, span: Span, *, since: Draft) -> bool:
        """Whether other text now stands at `span`. This draft is `since` with one more edit."""
        origins = self.origins.get(span.path, ())
        if len(origins) == len(since.origins.get(span.path, ())):
            return False
        is_past_end = span.line > len(self.file(span.path).document.lines)
        return is_past_end or origins[0](span.line, span.column) != (span.line, span.column)

    def original(self, path: Path, line: int, column: int) -> tuple[int, int]:
        for origin in self.origins.get(path, ()):
            line, column = origin(line, column)
        return line, column

    def original_line(self, path: Path, line: int, column: int) -> int:
        return self.original(path, line, column)[0]

    def as_in_original(self, edits: Iterable[Edit]) -> list[object]:
        """Equal for the same edits in any two drafts: each span gives way to its first place."""

        def placed(part: object) -> object:
            if isinstance(part, Span):
                return part.path, self.original(*part[:3])
            return tuple(map(placed, part)) if isinstance(part, tuple) else part

        return [(type(edit), placed(astuple(edit))) for edit in edits]

    def original_span(self, span: Span) -> Span:
        if span.path not in self.origins:
            return span
        start = self.original(span.path, span.line, span.column)
        end_line, last = self.original(span.path, span.end_line, max(0, span.end_column - 1))
        return Span(span.path, *start, *max((end_line, last + 1), (start[0], start[1] + 1)))


def _by_path(edits: Iterable[Edit]) -> dict[Path, list[Edit]]:
    by_path: dict[Path, list[Edit]] = {}
    for edit in edits:
        by_path.setdefault(edit.at.path, []).append(edit)
    return by_path
