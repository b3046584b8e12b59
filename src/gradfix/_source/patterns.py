"""Path patterns in the syntax of `.gitignore`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec


class Pattern(NamedTuple):
    glob: str
    negated: bool
    folders_only: bool
    anchored: bool
    ending: str  # what every match ends with: most entries are ruled out by this alone

    def matches(self, relative: str, name: str) -> bool:
        """pathspec also matches what lies below a match, so it sees no more than it must."""
        if not self.anchored:
            return name == self.glob if self.glob == self.ending else _matches(self.glob, name)
        if "**" not in self.glob and self.glob.count("/") != relative.count("/"):
            return False
        return _matches(self.glob, relative)


class Patterns(NamedTuple):
    """The patterns of one file or setting, the last and strongest first."""

    patterns: tuple[Pattern, ...] = ()

    @classmethod
    def of(cls, lines: Iterable[str]) -> Patterns:
        return cls(tuple(reversed([pattern for line in lines if (pattern := _read(line))])))

    def verdict(self, relative: str, *, is_folder: bool) -> bool | None:
        """Whether this very entry is matched (True), negated (False) or not mentioned."""
        name = relative.rpartition("/")[2]
        for pattern in self.patterns:
            if (
                (is_folder or not pattern.folders_only)
                and name.endswith(pattern.ending)
                and pattern.matches(relative, name)
            ):
                return not pattern.negated
        return None

    def cover(self, relative: str, *, is_folder: bool) -> bool:
        """Whether the entry, or a folder on the way to it, is matched."""
        folders = (relative[: slash.start()] for slash in re.finditer("/", relative))
        return any(self.verdict(folder, is_folder=True) for folder in folders) or bool(
            self.verdict(relative, is_folder=is_folder)
        )


def _read(line: str) -> Pattern | None:
    line = line if line.endswith("\\ ") else line.rstrip(" ")
    body = line.removeprefix("!").removesuffix("/")
    if body.startswith("**/") and body.count("/") == 1:
        body = body.removeprefix("**/")
    if line.startswith("#") or not body.strip("/"):
        return None
    return Pattern(
        glob=body.removeprefix("/"),
        negated=line.startswith("!"),
        folders_only=line.endswith("/"),
        anchored="/" in body,
        ending=re.split(r"[*?\[\]\\/]", body)[-1],
    )


def _matches(glob: str, relative: str) -> bool:
    spec = _compiled(glob)
    return spec is not None and spec.match_file(relative)


@cache
def _compiled(glob: str) -> GitIgnoreSpec | None:
    from pathspec import GitIgnoreSpec

    try:
        return GitIgnoreSpec.from_lines([f"/{glob}"])
    except (ValueError, re.error):  # for git, a malformed pattern matches nothing
        return None
