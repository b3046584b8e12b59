"""What `verify` gives back."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from gradfix._results import Finding
from gradfix._runtime.run import Run, Step


class Outcome(StrEnum):
    IDENTICAL = "identical"
    REPAIRED = "repaired"
    CHANGED = "changed"
    BROKEN = "broken"
    INCONCLUSIVE = "inconclusive"


class Doubt(StrEnum):
    """Why a verdict is inconclusive."""

    NO_FIX = "no-fix"
    NOT_RECORDED = "not-recorded"
    NO_BACKWARD = "no-backward"
    NOT_EXECUTED = "not-executed"
    SAME_ERROR = "same-error"
    UNSTABLE = "unstable"
    TIMEOUT = "timeout"


@dataclass(frozen=True)
class Ruling:
    outcome: Outcome
    summary: str  # may quote users' text
    doubt: Doubt | None = None
    step: Step | None = None  # the one that the summary speaks of


@dataclass(frozen=True)
class Trial:
    """One fix, and how much of its code the fixed run executed."""

    finding: Finding
    executed: Literal["yes", "partly", "no"]


@dataclass(frozen=True)
class Saving:
    measure: Literal["backward_seconds", "memory", "gpu_memory"]
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class Verdict:
    ruling: Ruling
    command: tuple[str, ...]
    original: Run | None = None
    fixed: Run | None = None
    trials: tuple[Trial, ...] = ()
    savings: tuple[Saving, ...] = ()

    @property
    def outcome(self) -> Outcome:
        return self.ruling.outcome

    @property
    def exit_status(self) -> int:
        if self.outcome is Outcome.INCONCLUSIVE:
            return 2
        return 0 if self.outcome in (Outcome.IDENTICAL, Outcome.REPAIRED) else 1
