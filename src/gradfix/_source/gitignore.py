"""What git would ignore in a folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from gradfix._source.encoding import split_bom
from gradfix._source.patterns import Patterns
from gradfix._source.reading import UnreadableError, read_bytes
from gradfix._source.roots import INSTALL_FOLDERS, project_root, repository_root


class Ignores(NamedTuple):
    """The pattern files in force, the nearest first, each with the length of its folder's path."""

    layers: tuple[tuple[int, Patterns], ...] = ()

    @classmethod
    def above(cls, folder: Path) -> Ignores:
        """What `folder` inherits: nothing if it is itself ignored, since it was asked for."""
        top = repository_root(folder) or project_root(folder)
        ignores, current = cls(), top
        for name in folder.relative_to(top).parts:
            ignores = ignores.within(current, is_repository=current == top)
            current /= name
            if name in INSTALL_FOLDERS or ignores.cover(str(current), is_folder=True):
                ignores = cls()
        return ignores

    def within(self, folder: Path, *, is_repository: bool) -> Ignores:
        ignores = Ignores()._with(folder, _exclude_file(folder)) if is_repository else self
        return ignores._with(folder, folder / ".gitignore")

    def cover(self, path: str, *, is_folder: bool) -> bool:
        for prefix, patterns in self.layers:
            verdict = patterns.verdict(path[prefix:].replace(os.sep, "/"), is_folder=is_folder)
            if verdict is not None:
                return verdict
        return False

    def _with(self, folder: Path, file: Path) -> Ignores:
        patterns = Patterns(_lines(file))
        prefix = len(str(folder).rstrip(os.sep)) + 1
        return Ignores(((prefix, patterns), *self.layers)) if patterns else self


def _exclude_file(repository: Path) -> Path:
    git = repository / ".git"
    for line in _lines(git)[:1]:  # in a submodule or a linked work tree, a file that points on
        git = repository / line.removeprefix("gitdir: ")
    for line in _lines(git / "commondir")[:1]:
        git /= line
    return git / "info" / "exclude"


def _lines(file: Path) -> list[str]:
    try:
        _, body = split_bom(read_bytes(file))
    except (UnreadableError, ValueError):
        return []
    return [os.fsdecode(line) for line in body.splitlines()]
