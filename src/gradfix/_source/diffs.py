"""Changes as a unified diff that `git apply` turns into exactly the new bytes."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path, PurePosixPath

from gradfix._results import FileChange, GradfixError
from gradfix._source.patches import PatchError, git_lines, parse, patched
from gradfix._source.roots import repository_root

_CONTEXT = 3
_NO_NEWLINE = "\n\\ No newline at end of file\n"
_NEEDS_QUOTING = re.compile(r'[\x00-\x1f\x7f"\\]')


def unified_diff(changes: Sequence[FileChange]) -> bytes:
    """Files are named from the working directory, unless `patch_root` gives another folder.

    There is no `diff --git` line: with one, git reads paths from the repository's root, and in a
    subfolder it passes over them without a word.
    """
    root = patch_root(changes)
    patches = []
    for change in changes:
        if change.before == change.after:
            continue
        name = change.location.relative_to(root).as_posix() if root else change.path
        old, new = git_lines(change.before), git_lines(change.after)
        patch = f"--- {_quoted('a/' + name)}\n+++ {_quoted('b/' + name)}\n" + hunks(old, new)
        if _read_back(patch, old) != new:
            raise GradfixError(f"internal error: the patch for {change.path} does not read back")
        patches.append(patch.encode(errors="surrogateescape"))
    return b"".join(patches)


def patch_root(changes: Sequence[FileChange]) -> Path | None:
    """The folder to apply the patch in, where paths from the working directory will not do."""
    paths = [PurePosixPath(change.path) for change in changes]
    if not paths:
        return None
    if any(".." in path.parts or Path(path).is_absolute() for path in paths):  # git refuses both
        shared = Path(os.path.commonpath([change.location.parent for change in changes]))
        return repository_root(shared) or shared
    directory = Path(*changes[0].location.parts[: -len(paths[0].parts)])
    repository = repository_root(directory) if directory.is_absolute() else None
    if repository is None or repository == directory:
        return None
    # In the subfolder `gan`, git takes `gan/train.py` to be named from the repository's root.
    prefix = directory.relative_to(repository).as_posix()
    return repository if any(path.is_relative_to(prefix) for path in paths) else None


class _Context(str):
    """Equal only to itself, or difflib could slide a change past it among like lines."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def hunks(old: Sequence[str], new: Sequence[str]) -> str:
    """The body of a diff between two lists of lines that keep their ends."""
    # difflib is slow on long files, so it sees only the changes, what lies between, and context.
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[~at] != new[~at]), shorter - head)
    start = max(head - _CONTEXT, 0)
    above = [_Context(line) for line in old[start:head]]
    below = [_Context(line) for line in old[len(old) - tail :][:_CONTEXT]]
    before, after = ([*above, *side[head : len(side) - tail], *below] for side in (old, new))
    lines = difflib.unified_diff(before, after, n=_CONTEXT)
    return "".join(_for_git(line, start) for line in islice(lines, 2, None))


def _for_git(line: str, lines_above: int) -> str:
    if line.startswith("@"):
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + lines_above), line)
    return line if line.endswith("\n") else line + _NO_NEWLINE


def _quoted(name: str) -> str:
    name = os.fsencode(name).decode(errors="surrogateescape")
    escaped = _NEEDS_QUOTING.sub(lambda match: f"\\{ord(match[0]):03o}", name)
    if escaped != name:
        return f'"{escaped}"'
    return name + "\t" if " " in name else name  # the tab tells `patch` where the name ends


def _read_back(patch: str, old: Sequence[str]) -> list[str] | None:
    """What the patch makes of `old`, as an independent parser reads it."""
    try:
        (file,) = parse(patch)
        return patched(old, file.hunks)
    except (PatchError, ValueError):
        return None
