"""What a run of gradfix gives back."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Severity = Literal["error", "warning"]
Safety = Literal["safe", "unsafe"]


class GradfixError(Exception):
    """A wrong call, or a failure whose message is meant for the user."""


@dataclass(frozen=True, kw_only=True)
class Place:
    """One stop in a finding's story, in the file as it was read.

    Lines and columns count from 1, columns in characters, and `end_column` is one past the end.
    In a notebook, `cell` counts all cells from 1 and lines count within that cell.
    """

    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    cell: int | None = None
    message: str = ""
    excerpt: str = ""  # the text of `line`, without its line end


class _AsDifference:
    """Keeps of `after` only what differs: each fix has its own, and a notebook may be huge."""

    _BLOCK = 4096

    def __get__(self, change: FileChange | None, owner: type) -> bytes:
        if change is None:
            raise AttributeError("after")  # tells `dataclass` that the field has no default
        start, middle, end = vars(change)["_difference"]
        return b"".join((change.before[:start], middle, change.before[end:]))

    def __set__(self, change: FileChange, after: bytes) -> None:
        before, block = change.before, self._BLOCK
        shared, head, tail = min(len(before), len(after)), 0, 0
        while head + block <= shared and before.startswith(after[head : head + block], head):
            head += block
        while head + tail + block <= shared and (
            before[-tail - block : -tail or None] == after[-tail - block : -tail or None]
        ):
            tail += block
        vars(change)["_difference"] = head, after[head : len(after) - tail], len(before) - tail


@dataclass(frozen=True, kw_only=True)
class FileChange:
    """The bytes of one file, before and after."""

    path: str  # relative to the working directory, with "/"
    location: Path  # absolute
    before: bytes
    after: _AsDifference = _AsDifference()


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A repair that passed the re-check.

    `changes` and `diff` hold this fix alone: against the files as they were read, or, where it
    has prerequisites, against the files with the earlier fixes made.
    """

    safety: Safety
    description: str
    diff: str
    effect: str  # whether training's numbers change, and if unsafe, why
    changes: tuple[FileChange, ...] = ()
    requires: tuple[str, ...] = ()  # ids of the findings whose fixes must come first


@dataclass(frozen=True, kw_only=True)
class Diagram:
    """Who takes part in a fault, for drawing it."""

    networks: tuple[str, ...]  # in forward order
    loss: str
    trains: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()  # networks whose part of the graph is freed, stale or needless
    alternatives: tuple[tuple[str, ...], ...] = ()  # of each group, a run has only one
    cut_after: str | None = None  # the network behind which the fix cuts the graph


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One root cause."""

    id: str  # stays the same when lines shift
    code: str
    rule: str
    severity: Severity
    message: str
    place: Place
    related: tuple[Place, ...] = ()  # the story, in the order in which it happens
    raises: str | None = None  # the error that PyTorch will raise
    advice: str | None = None  # what to do, where there is no fix
    fix: Fix | None = None
    included: bool = False  # whether the fix is part of `Result.changes`
    flow: Diagram | None = None
    assumptions: tuple[str, ...] = ()  # the guesses that it, or its fix, rests on

    @property
    def path(self) -> str:
        return self.place.path

    @property
    def line(self) -> int:
        return self.place.line

    @property
    def column(self) -> int:
        return self.place.column


@dataclass(frozen=True, kw_only=True)
class Skipped:
    """A file that was not analysed."""

    path: str
    reason: str
    failure: bool = False  # an internal error, or a file that was asked for by name
    has_backward: bool = False  # the file could not be read, and mentions a backward pass


@dataclass(frozen=True, kw_only=True)
class Note:
    """Why gradfix held back at a place, or where a budget ran out."""

    place: Place
    message: str


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """How far one backward pass was followed."""

    path: str
    line: int
    cell: int | None = None
    status: Literal["followed", "partial", "unreached"]
    reason: str | None = None  # why it was not followed in full, and where the cause stands
    trains: tuple[str, ...] = ()  # the networks and tensors that its gradients update


@dataclass(frozen=True, kw_only=True)
class Result:
    """Everything that one run found. Nothing has been written."""

    findings: tuple[Finding, ...] = ()  # by path and line
    skipped: tuple[Skipped, ...] = ()
    changes: tuple[FileChange, ...] = ()  # all included fixes together, one entry a file
    notes: tuple[Note, ...] = ()
    files_checked: int = 0
    coverage: tuple[Coverage, ...] = ()  # of each backward pass in the checked files
