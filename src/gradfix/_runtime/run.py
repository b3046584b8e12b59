"""What one run of the program showed."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple


class Ending(StrEnum):
    FINISHED = "finished"
    STEPS = "steps"  # stopped, with enough steps made
    TIMEOUT = "timeout"
    FAILED = "failed"


@dataclass(frozen=True)
class Line:
    """In the version of the file that ran."""

    path: str
    line: int
    function: str
    code: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


class Frame(NamedTuple):
    path: Path
    line: int
    function: str


@dataclass(frozen=True)
class Digest:
    checksum: int
    norm: float
    sketch: tuple[float, ...]  # random projections, each with the norm as its standard deviation


@dataclass(frozen=True)
class Leaf:
    """A tensor that has a gradient and no optimizer."""

    name: str  # the same in every run
    digest: Digest
    updated: bool  # written in place before the next backward


@dataclass(frozen=True, kw_only=True)
class Step:
    """An optimizer's step or, with no `optimizer`, a backward call and what was updated after."""

    process: str
    number: int  # from 1, within the process
    place: Line | None = None
    optimizer: str | None = None  # its class
    instance: int = 0
    gradients: tuple[Digest | None, ...] = ()
    replicated: tuple[int, ...] = ()  # of those, the ones that DDP is to average
    leaves: tuple[Leaf, ...] = ()

    @property
    def is_finite(self) -> bool:
        digests = (*self.gradients, *(leaf.digest for leaf in self.leaves))
        return all(math.isfinite(digest.norm) for digest in digests if digest)


@dataclass(frozen=True)
class Failure:
    kind: str | None  # the exception's class, if one was seen
    message: str
    place: Line | None = None
    stack: tuple[Frame, ...] = ()  # in observed files, from the innermost
    story: Mapping[str, Any] | None = None  # from the live graph; see `probe/graphs.py`

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.kind, self.message)))


@dataclass(frozen=True, kw_only=True)
class Run:
    ending: Ending
    failure: Failure | None = None
    steps: tuple[Step, ...] = ()
    side_updates: tuple[Step, ...] = ()  # made by hand, beside an optimizer's steps
    backward_seconds: tuple[float, ...] = ()
    memory: int = 0  # the highest peak of a training process, in bytes
    gpu_memory: int = 0
    marks: Mapping[int, int] = field(default_factory=dict)  # each with the steps made before it
    is_probed: bool = True
    trouble: str | None = None  # a failure of the probe itself
    raised_at: frozenset[Frame] = frozenset()  # where a pass has raised, caught or not
    output: str = ""  # its end
    restored: tuple[str, ...] = ()  # the files that were put back
    removed: tuple[str, ...] = ()  # the new ones that were taken away
    sightings: Sequence[Mapping[str, Any]] = ()  # what the observer has written down

    @property
    def length(self) -> int:
        return max((step.number for step in self.steps), default=0)

    @property
    def step_noun(self) -> str:
        return "backward call" if self.steps and not self.steps[0].optimizer else "step"
