"""What became of one target."""

from dataclasses import dataclass
from enum import StrEnum


class Action(StrEnum):
    OPENED = "opened"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    CLOSED = "closed"
    NOTHING = "nothing"
    HELD = "held"
    DEFERRED = "deferred"
    UNVERIFIED = "unverified"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Outcome:
    repository: str
    action: Action
    url: str | None = None
    fixes: int | None = None  # None where the code was not analysed
    left: int | None = None
    followed: int | None = None  # of the backward passes
    backward_passes: int | None = None
    detail: str | None = None
    title: str | None = None  # of the pull request, in a dry run
    body: str | None = None
