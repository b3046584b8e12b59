"""The files of one project: parsed on demand, and found by the names that import them."""

from __future__ import annotations

import ast
import copy
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from gradfix._source.document import Document, UnreadableError, read_bytes
from gradfix._source.span import Span


@dataclass(eq=False)
class SourceFile:
    path: Path
    document: Document
    tree: ast.Module

    @cached_property
    def rebound_globals(self) -> frozenset[str]:
        nodes = ast.walk(self.tree) if "global " in self.document.text else ()
        return frozenset(name for n in nodes if isinstance(n, ast.Global) for name in n.names)

    def text_of(self, node: ast.expr | ast.stmt) -> str:
        """The node's code on one line."""
        span = Span.of(self.path, node)
        if span.line != span.end_line:
            return ast.unparse(node).partition("\n")[0]
        line = self.document.lines[span.line - 1].encode()
        return line[span.column : span.end_column].decode(errors="replace")


class Location(NamedTuple):
    """A module or package. A namespace package has no file, and a plain module no folder."""

    file: Path | None
    folder: str | None


class Project:
    def __init__(
        self,
        root: Path,
        paths: Iterable[Path],
        given: Mapping[Path, bytes],
        installed: Collection[str] = (),
        earlier: dict[Path, SourceFile] | None = None,
    ) -> None:
        """The examples of a library in `installed` get the installed one, not that in `src`."""
        self.root = root
        self._installed, self._earlier = installed, earlier
        self.paths = list(paths)
        self.problems: dict[Path, str] = {}
        self._bytes = dict(given)
        self._parsed: dict[Path, SourceFile | None] = {}
        self._edited: Mapping[Path, SourceFile] = {}
        self._by_name = {str(path): path for path in self.paths}
        self._folders: set[str] = set()
        for folder in {path.parent for path in self.paths}:
            self._folders.update(map(str, (folder, *folder.parents)))
        self._found: dict[object, list[Path]] = {}
        self._search_paths: dict[Path, list[str]] = {}

    def with_files(self, files: Mapping[Path, SourceFile]) -> Project:
        """The project as it would be with these contents."""
        changed = copy.copy(self)
        changed._edited = {**self._edited, **files}
        return changed

    def data(self, path: Path) -> bytes:
        """The file as it was read; empty if it cannot be."""
        if path not in self._bytes:
            try:
                self._bytes[path] = read_bytes(path)
            except UnreadableError as error:
                self._bytes[path], self.problems[path] = b"", str(error)
        return self._bytes[path]

    def parsed(self, path: Path) -> SourceFile | None:
        if path in self._edited:
            return self._edited[path]
        known = self._earlier.get(path) if self._earlier and path not in self._parsed else None
        if known and known.document.data == self.data(path):
            self._parsed[path] = known
        if path not in self._parsed:
            self._parsed[path] = None
            try:
                document = Document.from_bytes(path, self.data(path))
                if path not in self.problems:
                    self._parsed[path] = file = SourceFile(path, document, document.parse())
                    if self._earlier is not None:
                        self._earlier[path] = file
            except UnreadableError as error:
                self.problems.setdefault(path, str(error))
        return self._parsed[path]

    def paths_where(self, test: Callable[[bytes], bool]) -> list[Path]:
        """By their bytes as they were read."""
        if test not in self._found:
            self._found[test] = [path for path in self.paths if test(self.data(path))]
        return self._found[test]

    def forget_trees(self) -> None:
        self._parsed.clear()

    def resolve(self, importer: Path, name: str, level: int) -> Location | None:
        parts = name.split(".") if name else []
        if level:
            above = importer.parents
            return self._descend(str(above[level - 1]), parts) if level <= len(above) else None
        is_standard = parts[0] in sys.stdlib_module_names
        if is_standard and self._is_package(importer.parent):
            return None
        folders, source = self._search_path(importer.parent), str(self.root / "src")
        if parts[0] in self._installed and not importer.is_relative_to(source):
            folders = [folder for folder in folders if folder != source]
        found = [self._descend(folder, parts) for folder in folders]
        located = [location for location in found if location is not None]
        with_file = next((location for location in located if location.file), None)
        return with_file or (None if is_standard else next(iter(located), None))

    def submodule(self, package: Location, name: str) -> Location | None:
        return None if package.folder is None else self._descend(package.folder, [name])

    def _is_package(self, folder: Path) -> bool:
        return str(folder / "__init__.py") in self._by_name

    def _search_path(self, folder: Path) -> list[str]:
        """Where Python may look, for a script that is run from its own folder or from above."""
        if folder not in self._search_paths:
            above = [up for up in (folder, *folder.parents) if up.is_relative_to(self.root)]
            if self._is_package(self.root):
                above.append(self.root.parent)
            ordered = sorted([*above, self.root / "src"], key=self._is_package)
            self._search_paths[folder] = [str(candidate) for candidate in ordered]
        return self._search_paths[folder]

    def _descend(self, folder: str, parts: list[str]) -> Location | None:
        stem = os.sep.join([folder, *parts])  # noqa: PTH118 - `Path` is too slow for this many
        if (file := self._by_name.get(f"{stem}{os.sep}__init__.py")) is not None:
            return Location(file, stem)
        if parts and (file := self._by_name.get(f"{stem}.py")) is not None:
            return Location(file, None)
        return Location(None, stem) if stem in self._folders else None
