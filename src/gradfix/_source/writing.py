"""Writes changed files so that nothing is lost."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from gradfix._results import FileChange, Finding
from gradfix._source.reading import UnreadableError, describe, read_bytes
from gradfix._source.signals import unwinding


@dataclass(frozen=True)
class Outcome:
    written: tuple[FileChange, ...]
    left: tuple[tuple[FileChange, str], ...]  # each with the reason


def write_changes(
    changes: Sequence[FileChange], groups: Iterable[Iterable[Path]] | None = None
) -> Outcome:
    """Each group of locations is written whole or not at all; without groups, all are one."""
    written: list[FileChange] = []
    left: list[tuple[FileChange, str]] = []
    for batch in [changes] if groups is None else _batches(changes, groups):
        outcome = _write_together(batch)
        written += outcome.written
        left += outcome.left
    return Outcome(tuple(written), tuple(left))


def replace_file(path: Path, data: bytes) -> None:
    """If this raises, a regular file is as it was."""
    target = Path(os.path.realpath(path))
    if not target.is_file() or not os.access(target.parent, os.W_OK):
        path.write_bytes(data)
        return
    with unwinding(), ExitStack() as cleanup:
        target.open("ab").close()  # refuses what is read-only
        _sibling(target, target.stat(), data, cleanup).replace(target)


def tied_files(findings: Sequence[Finding]) -> list[frozenset[Path]]:
    """For each included fix, its files and those of the fixes that must come first."""
    fixes = {finding.id: finding.fix for finding in findings if finding.included and finding.fix}
    return [
        frozenset(
            change.location
            for member in (fix, *(fixes[earlier] for earlier in fix.requires if earlier in fixes))
            for change in member.changes
        )
        for fix in fixes.values()
    ]


def _batches(
    changes: Sequence[FileChange], groups: Iterable[Iterable[Path]]
) -> list[list[FileChange]]:
    tied: dict[Path, frozenset[Path]] = {}
    for group in groups:
        merged = frozenset(other for path in group for other in tied.get(path, [path]))
        tied.update(dict.fromkeys(merged, merged))
    batches: dict[frozenset[Path], list[FileChange]] = {}
    for change in changes:
        key = tied.get(change.location, frozenset([change.location]))
        batches.setdefault(key, []).append(change)
    return list(batches.values())


class _Refusal(Exception):
    def __init__(self, change: FileChange, reason: str) -> None:
        self.change = change
        self.reason = reason


@dataclass(frozen=True)
class _Staged:
    change: FileChange
    target: Path
    new: Path
    old: Path | None  # written beforehand, so that a rollback needs no room on the disk


def _write_together(batch: Sequence[FileChange]) -> Outcome:
    with unwinding(), ExitStack() as cleanup:
        staged: list[_Staged] = []
        try:
            for change in batch:
                staged.append(_stage(change, cleanup, keep_old=len(batch) > 1))
            for file in staged:
                _swap_in(file)
        except _Refusal as refusal:
            stuck = _roll_back(staged)
            reasons = dict.fromkeys(batch, f"its fix also needs {refusal.change.path}")
            reasons[refusal.change] = refusal.reason
            return Outcome((), tuple((reasons | stuck).items()))
        except BaseException:
            _roll_back(staged)
            raise
    return Outcome(tuple(batch), ())


def _stage(change: FileChange, cleanup: ExitStack, *, keep_old: bool) -> _Staged:
    target = Path(os.path.realpath(change.location))
    _check_unchanged(change, target)
    try:
        status = target.stat()
        # The mode is asked as well, because for root everything is writable.
        if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
            raise _Refusal(change, "it is read-only")
        new = _sibling(target, status, change.after, cleanup)
        old = _sibling(target, status, change.before, cleanup) if keep_old else None
    except OSError as error:
        raise _Refusal(change, describe(error)) from error
    return _Staged(change, target, new, old)


def _sibling(target: Path, status: os.stat_result, data: bytes, cleanup: ExitStack) -> Path:
    """A new file beside `target`, with its owner, attributes and mode."""
    sibling = target.with_name(f".gradfix-{secrets.token_hex(8)}.tmp")
    cleanup.callback(_discard, sibling)  # first, since a signal may come at any moment
    descriptor = os.open(
        sibling, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600
    )
    with os.fdopen(descriptor, "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(descriptor)
    if hasattr(os, "chown"):
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):  # either may be denied alone
            with suppress(OSError):
                os.chown(sibling, *owner)
    if hasattr(os, "listxattr"):
        with suppress(OSError):
            for attribute in os.listxattr(target):
                os.setxattr(sibling, attribute, os.getxattr(target, attribute))
    sibling.chmod(stat.S_IMODE(status.st_mode))
    return sibling


def _swap_in(file: _Staged) -> None:
    _check_unchanged(file.change, file.target)  # again: staging waits for the disk
    try:
        file.new.replace(file.target)
    except OSError as error:
        raise _Refusal(file.change, describe(error)) from error


def _check_unchanged(change: FileChange, target: Path) -> None:
    try:
        current = read_bytes(target)
    except UnreadableError as error:
        raise _Refusal(change, str(error)) from error
    if current != change.before:
        raise _Refusal(change, "it changed since it was read")


def _roll_back(staged: Sequence[_Staged]) -> dict[FileChange, str]:
    """Restore what has been swapped in, and say where that failed."""
    stuck = {}
    for file in staged:
        try:
            if file.old and not file.new.exists():
                file.old.replace(file.target)
        except OSError as error:
            stuck[file.change] = f"it holds part of a fix, and undoing failed: {describe(error)}"
    return stuck


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
