"""What the model of torch logs for the replay, beside the program's own operations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradfix._interp.values import Event

if TYPE_CHECKING:
    from gradfix._torch.shortcuts import Plan


class Whole(Event):
    """The receiver, a module, with all its parts as they are now: the one argument."""


class Copy(Event):
    """A deep copy of the one argument."""


class DirectCall(Event):
    """The source calls the receiver's `.forward`."""


class LateCall(Event):
    """The receiver, a method that was named earlier, is called now."""


@dataclass(frozen=True, slots=True)
class Wrapped(Event):
    """The receiver is put in a wrapper that is seen through."""

    by: str


@dataclass(frozen=True, slots=True)
class Reparametrized(Event):
    """From now on, a forward pre-hook rebuilds the receiver's weight."""

    by: str


class Checkpointed(Event):
    """The receiver comes out of a reentrant checkpoint, whose inputs are the arguments."""


@dataclass(frozen=True, slots=True)
class Toggled(Event):
    """Lightning freezes, or thaws, what all optimizers (second argument) but one (first) hold."""

    is_on: bool


@dataclass(frozen=True, slots=True)
class Planned(Event):
    """A forward pass has just been condensed. The arguments list its inputs and its outputs."""

    plan: Plan


@dataclass(frozen=True, slots=True)
class Rerun(Event):
    """A condensed forward pass runs on the arguments."""

    plan: Plan


@dataclass(frozen=True, slots=True)
class Output(Event):
    """One output of the receiver, a `Rerun`. It is like the one argument."""

    index: int
