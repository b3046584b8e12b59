"""Finds the scripts and notebooks under the paths that the user gave."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gradfix._results import GradfixError
from gradfix._source.gitignore import Ignores
from gradfix._source.history import tracked_files
from gradfix._source.reading import describe
from gradfix._source.roots import INSTALL_FOLDERS, project_root, repository_root

__all__ = ["Discovery", "discover", "possible_callers", "project_root", "require"]

_ENDINGS = (".py", ".ipynb")
_SKIPPED_FOLDERS = INSTALL_FOLDERS | {
    ".bzr",
    ".direnv",
    ".eggs",
    ".git",
    ".hg",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pixi",
    ".pytest_cache",
    ".ruff_cache",
    ".svn",
    ".tox",
    ".venv",
    "__MACOSX",
    "__pycache__",
    "__pypackages__",
    "node_modules",
}
# By content and not by name: in reinforcement learning, `env` is the user's own code.
_ENVIRONMENT_MARKS = frozenset({"pyvenv.cfg", "conda-meta"})


@dataclass(frozen=True)
class Discovery:
    files: tuple[Path, ...]  # absolute and sorted, with symlinks resolved
    named: frozenset[Path]  # those of `files` that were asked for by name
    problems: tuple[tuple[Path, str], ...]


def discover(
    paths: Sequence[Path], excluded: Callable[[Path], bool] = lambda path: False
) -> Discovery:
    """`excluded` is asked about the files and folders found by walking, not those named."""
    named: set[Path] = set()
    folders: set[Path] = set()
    for path in paths:
        (folders if stat.S_ISDIR(require(path).st_mode) else named).add(path.resolve())

    walk = _Walk(sorted(folders), excluded)
    files = named.union(*map(walk.files_under, walk.roots))
    files.update(walk.tracked_though_ignored())
    return Discovery(
        files=tuple(sorted(files, key=lambda file: file.parts)),
        named=frozenset(named),
        problems=tuple(sorted(walk.problems.items())),
    )


def possible_callers(root: Path) -> list[Path]:
    """All of a project's own code: what is ignored or excluded still runs the rest."""
    walk = _Walk([root], lambda path: False, heeds_git=False)
    return sorted(set(walk.files_under(root)), key=lambda file: file.parts)


def require(path: Path) -> os.stat_result:
    try:
        return path.stat()
    except OSError as error:
        raise GradfixError(f"{path}: {describe(error)}") from error


class _Walk:
    def __init__(
        self, roots: Sequence[Path], excluded: Callable[[Path], bool], *, heeds_git: bool = True
    ) -> None:
        self.heeds_git = heeds_git
        self.roots = roots
        self.excluded = excluded
        self.problems: dict[Path, str] = {}
        self._ignored: set[Path] = set()

    def files_under(self, root: Path) -> Iterator[Path]:
        heeds_exclusions = not self.excluded(root)
        pending = [(root, Ignores.above(root) if self.heeds_git else Ignores())]
        while pending:
            folder, ignores = pending.pop()
            entries = self._entries(folder)
            names = {entry.name for entry in entries}
            if folder != root and names & _ENVIRONMENT_MARKS:
                continue
            if self.heeds_git and (".git" in names or ".gitignore" in names):
                ignores = ignores.within(folder, is_repository=".git" in names)
            for entry in entries:
                is_folder = _is_folder(entry)
                if not _is_wanted(entry, is_folder):
                    continue
                path = folder / entry.name
                if heeds_exclusions and self.excluded(path):
                    continue
                if ignores.cover(entry.path, is_folder=is_folder):
                    self._ignored.add(path)
                elif entry.is_symlink():
                    yield from self._follow(path)
                elif is_folder:
                    pending.append((path, ignores))
                elif entry.is_file():
                    yield path
                else:
                    self.problems[path] = "not a regular file"

    def tracked_though_ignored(self) -> Iterator[Path]:
        """git goes on tracking a file that a pattern has come to match."""
        for repository in {repository_root(path.parent) for path in self._ignored}:
            for file in tracked_files(repository, _ENDINGS) if repository else ():
                top = next((up for up in (file, *file.parents) if up in self._ignored), None)
                is_own = top and _SKIPPED_FOLDERS.isdisjoint(file.relative_to(top).parts)
                if is_own and file.is_file() and file == file.resolve() and not self.excluded(file):
                    yield file

    def _entries(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return list(entries)
        except OSError as error:
            self.problems[folder] = f"cannot be read: {describe(error)}"
            return []

    def _follow(self, link: Path) -> Iterator[Path]:
        """A linked folder is never entered: it is walked under its own name or not at all."""
        try:
            target = Path(os.path.realpath(link, strict=True))
        except OSError:
            self.problems[link] = "a symbolic link that leads nowhere"
            return
        if not any(target.is_relative_to(root) for root in self.roots):
            self.problems[link] = "a symbolic link out of the folder; name it to have it checked"
        elif target.is_file() and not self.excluded(target):
            yield target


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _is_wanted(entry: os.DirEntry[str], is_folder: bool) -> bool:
    name = entry.name
    return name not in _SKIPPED_FOLDERS if is_folder else name.lower().endswith(_ENDINGS)
