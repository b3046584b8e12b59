"""Which files import which, found by a search of their bytes: parsing them all would be slow."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gradfix._source.project import Project
from gradfix._source.reading import is_notebook

_STATEMENT = (
    rb"(?:from[ \t]+(\.*)([\w.]*)[ \t]+import[ \t]*(\([^)]*|[\w, \t*]*)|import[ \t]+([\w., \t]+))"
)
_IN_SCRIPT = re.compile(rb"(?:>>> )?[ \t]*" + _STATEMENT)
_IN_NOTEBOOK = re.compile(rb'(?:"|\\n)[ \t]*' + _STATEMENT)
_ALL = 1 << 30
_FIRST_WORDS = re.compile(rb"(?:^|[(,])\s*([\w.]+)")


class ImportGraph:
    def __init__(self, project: Project, is_outside: Callable[[str], bool]) -> None:
        self._project = project
        self._is_outside = is_outside
        self.imports = {path: set(self._imported_by(path)) - {path} for path in project.paths}
        self.importers: dict[Path, set[Path]] = {path: set() for path in project.paths}
        for path, targets in self.imports.items():
            for target in targets:
                self.importers[target].add(path)

    def _imported_by(self, path: Path) -> Iterator[Path]:
        data = self._project.data(path)
        statements = _IN_NOTEBOOK.findall(data) if is_notebook(path) else _statements_in(data)
        for dots, source, names, plain in set(statements):
            for module in _FIRST_WORDS.findall(plain) if plain else [source]:
                yield from self._files(path, module.decode(), len(dots), names)

    def _files(self, importer: Path, module: str, level: int, names: bytes) -> Iterator[Path]:
        if not level and (not module or self._is_outside(module)):
            return
        location = self._project.resolve(importer, module, level)
        if location is None:
            return
        found = [location]
        if location.folder is not None:
            members = (name.decode() for name in _FIRST_WORDS.findall(names))
            found += filter(None, (self._project.submodule(location, name) for name in members))
        yield from (file for file, _ in found if file is not None)

    def link(self, importer: Path, targets: Iterable[Path]) -> None:
        """Add imports that no statement shows."""
        for target in self.imports.keys() & set(targets) - {importer}:
            self.imports[importer].add(target)
            self.importers[target].add(importer)

    def users(self, paths: Iterable[Path], depth: int = _ALL) -> set[Path]:
        """These files, and those that import them within so many steps."""
        return _spread(paths, depth, lambda path: self.importers[path])

    def used(self, paths: Iterable[Path], depth: int = _ALL) -> set[Path]:
        return _spread(paths, depth, lambda path: self.imports[path])

    def component(self, path: Path) -> set[Path]:
        """All files that imports tie to this one, in either direction."""
        return _spread([path], _ALL, lambda p: self.imports[p] | self.importers[p])


def _statements_in(script: bytes) -> Iterator[tuple[bytes, ...]]:
    """Found by their keyword, which is faster than trying every line."""
    position = script.find(b"import")
    while position >= 0:
        if match := _IN_SCRIPT.match(script, script.rfind(b"\n", 0, position) + 1):
            yield match.groups(b"")
        end = script.find(b"\n", position)
        position = script.find(b"import", end) if end >= 0 else -1


def _spread(
    paths: Iterable[Path], depth: int, neighbours: Callable[[Path], set[Path]]
) -> set[Path]:
    found = set(paths)
    frontier = found
    for _ in range(depth):
        frontier = {neighbour for path in frontier for neighbour in neighbours(path)} - found
        if not frontier:
            break
        found = found | frontier
    return found
