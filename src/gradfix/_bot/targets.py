"""The targets as the operator lists them, and the remote that each stands for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gradfix._bot.git import Git, GitError
from gradfix._bot.remotes import Remote, is_url, parse_remote
from gradfix._results import GradfixError
from gradfix._source.reading import describe


def list_targets(given: Sequence[str], file: Path | None) -> list[str]:
    if "" in given:  # an unset shell variable must not come to mean the working directory
        raise GradfixError("a target is empty")
    if file is None:
        return list(given) or ["."]
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n")
    except OSError as error:
        raise GradfixError(f"cannot read {file}: {describe(error)}") from error
    if any("\0" in line for line in lines):
        raise GradfixError(f"{file} seems to be UTF-16, as PowerShell writes it; save it as UTF-8")
    entries = (line.partition(" #")[0].strip() for line in lines)
    targets = [*given, *(entry for entry in entries if entry and not entry.startswith("#"))]
    if not targets:
        raise GradfixError(f"{file} lists no target")
    return targets


def remote_of(target: str, *, may_be_local: bool) -> Remote:
    """If it may be local, a checkout with no `origin` stands for itself."""
    if is_url(target):
        return parse_remote(target)
    folder = Path(target)
    if not folder.is_dir():
        raise GradfixError("neither a folder nor a clone URL")
    git = Git(folder)
    try:
        is_local = may_be_local and "origin" not in git.text("remote").split()
        url = "." if is_local else git.text("remote", "get-url", "origin")
    except GitError as error:
        raise GradfixError(
            f"not a git checkout with an `origin` remote; name the clone URL instead ({error})"
        ) from error
    if not is_url(url):  # git counts a relative path from the top of the checkout
        url = (Path(git.text("rev-parse", "--show-toplevel")) / url).resolve().as_uri()
    return parse_remote(url)
