"""Asks git which files have changed."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path

from gradfix._results import GradfixError
from gradfix._source.reading import describe
from gradfix._source.roots import repository_root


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
    return frozenset(path for root in sorted(roots) for path in _changed(ref, root))


def _changed(ref: str, root: Path) -> list[Path]:
    cure = "in a shallow clone, fetch the history first"
    commit = _git(
        root,
        *("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"),
        silence=f"git knows no commit `{ref}`; {cure}",
    )
    base = _git(
        root,
        *("merge-base", commit.strip(), "HEAD"),
        silence=f"`{ref}` and HEAD share no commit; {cure}",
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
        raise GradfixError(f"--changed-since cannot run git: {describe(error)}") from error
    if done.returncode:
        complaint = os.fsdecode(done.stderr).strip().partition("\n")[0]
        raise GradfixError(f"--changed-since: {complaint or silence}")
    return os.fsdecode(done.stdout)
