"""Path patterns in the syntax of `.gitignore`.

To pathspec a pattern also matches all that lies below a match, so that it and git disagree on
`*` with `!*/`. Each pattern is therefore shown only as much of a path as it speaks of.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress

from pathspec import GitIgnoreSpec


class Patterns:
    """The patterns of one file or setting."""

    def __init__(self, lines: Iterable[str] = ()) -> None:
        self._patterns: list[tuple[str, str, GitIgnoreSpec]] = []  # the strongest first
        self._lines = tuple(lines)
        for written in self._lines:
            line = written if written.endswith("\\ ") else written.rstrip(" ")
            glob = line.removeprefix("!").removesuffix("/")
            glob = glob.removeprefix("**/") if glob.count("/") == 1 else glob
            if glob.strip("/") and not line.startswith("#"):
                with suppress(ValueError, re.error):  # for git, a malformed one matches nothing
                    spec = GitIgnoreSpec.from_lines([f"/{glob.removeprefix('/')}"])
                    self._patterns.insert(0, (line, glob, spec))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Patterns) and self._lines == other._lines

    def __hash__(self) -> int:
        return hash(self._lines)

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def verdict(self, relative: str, *, is_folder: bool) -> bool | None:
        """Whether this very entry is matched (True), negated (False) or not mentioned."""
        for line, glob, spec in self._patterns:
            shown = relative if "/" in glob else relative.rpartition("/")[2]
            is_as_deep = "**" in glob or glob.removeprefix("/").count("/") == shown.count("/")
            if is_as_deep and (is_folder or line[-1] != "/") and spec.match_file(shown):
                return not line.startswith("!")
        return None

    def cover(self, relative: str, *, is_folder: bool) -> bool:
        """Whether the entry, or a folder on the way to it, is matched."""
        folders = (relative[: slash.start()] for slash in re.finditer("/", relative))
        return any(self.verdict(folder, is_folder=True) for folder in folders) or bool(
            self.verdict(relative, is_folder=is_folder)
        )
