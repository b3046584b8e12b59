"""Asks git which files it tracks, and which have changed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from gradfix._results import FileChange, GradfixError
from gradfix._source.reading import describe
from gradfix._source.roots import repository_root

_CURE = "in a shallow clone, fetch the history first"


def changed_since(ref: str, paths: Iterable[Path]) -> frozenset[Path]:
    """What differs from where HEAD left `ref`, committed or not, in the repositories of `paths`.

    A changed submodule is given as its folder.
    """
    roots = set()
    for path in paths:
        root = repository_root(Path(os.path.realpath(path)))
        if root is None:
            raise GradfixError(f"--changed-since needs a git repository, and {path} is in none")
        roots.add(root)
    try:
        return frozenset(path for root in sorted(roots) for path in _changed(ref, root))
    except GradfixError as error:
        raise GradfixError(f"--changed-since: {error}") from error


def changes_against(ref: str, paths: Sequence[Path]) -> tuple[list[FileChange], list[str]]:
    """From `ref` to the working tree: the changes to code, and the names of the other ones."""
    root = repository_root(Path.cwd().resolve())
    if root is None:
        raise GradfixError("it needs a git repository")
    commit, wanted = _commit(ref, root), [str(path.resolve()) for path in paths]
    listing = _git(root, "diff", "--name-status", "-z", "--no-renames", commit, "--", *wanted)
    fields, changes, others = listing.split("\0"), [], []
    for status, name in zip(fields[::2], fields[1::2], strict=False):
        if status == "M" and name.endswith((".py", ".ipynb")):
            before = os.fsencode(_git(root, "cat-file", "--filters", f"{commit}:{name}"))
            shown, after = os.path.relpath(root / name), (root / name).read_bytes()
            changes.append(FileChange(path=shown, location=root / name, before=before, after=after))
        elif status != "A":
            others.append(name)
    return changes, others


def tracked_files(root: Path, endings: Iterable[str]) -> list[Path]:
    """None, where git is missing or refuses."""
    patterns = (f":(icase)*{ending}" for ending in endings)
    try:
        names = _git(root, "-c", "core.fsmonitor=false", "ls-files", "-z", "--", *patterns)
    except GradfixError:
        return []
    return [root / name for name in names.split("\0") if name]


def _commit(ref: str, root: Path) -> str:
    return _git(
        root,
        *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"),
        silence=f"git knows no commit `{ref}`; {_CURE}",
    ).strip()


def _changed(ref: str, root: Path) -> list[Path]:
    base = _git(
        root,
        *("merge-base", _commit(ref, root), "HEAD"),
        silence=f"`{ref}` and HEAD share no commit; {_CURE}",
    )
    names = _git(root, "diff", "--name-only", "-z", "--no-renames", base.strip(), "--")
    names += _git(root, "ls-files", "-z", "--others", "--exclude-standard")
    return [root / name for name in names.split("\0") if name]


def _git(root: Path, *arguments: str, silence: str = "git failed") -> str:
    """`silence` is what it means if git fails without a word."""
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=root, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError as error:
        raise GradfixError(f"cannot run git: {describe(error)}") from error
    if done.returncode:
        complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise GradfixError(complaint or silence)
    return os.fsdecode(done.stdout)
