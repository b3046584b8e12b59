"""What the model of torch logs for the replay, beside the program's own operations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gradfix._interp.values import Event

if TYPE_CHECKING:
    from gradfix._torch.guesses.record import Belief
    from gradfix._torch.plans import Plan


class Whole(Event):
    """The receiver, a module, with all its parts as they are now: the one argument."""


class Copy(Event):
    """A deep copy of the one argument."""


class DirectCall(Event):
    """The source calls the receiver's `.forward`."""


class LateCall(Event):
    """The receiver, a method that was named earlier, is called now."""


@dataclass(frozen=True, slots=True)
class Reparametrized(Event):
    """From now on, a hook of torch's own rebuilds the receiver's weight or changes its output."""

    by: str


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


class Wrapped(Event):
    """The receiver is put in a wrapper that is seen through."""


@dataclass(frozen=True, slots=True)
class Replicated(Event):
    """The receiver, a `Whole`, is wrapped for distributed data-parallel training."""

    finds_unused: bool
    is_certain: bool = True  # False: that depends on how the program is launched


@dataclass(frozen=True, slots=True)
class Parameter(Event):
    """The parameter of this name of the receiver, a layer, as a listing of parameters gives it."""

    name: str


class Idle(Event):
    """The receiver, such as a dropout in eval mode, is expected to give back its one argument."""


class Described(Event):
    """What comes next is replayed from a library's model, so no plan may condense it."""


class Plain(Event):
    """Something that a library provides, and that has no graph."""


class Data(Event):
    """What a call that was not entered gives or leaves. It holds no graph and no network."""

    may_be_none = True


@dataclass(frozen=True, slots=True)
class Supposed(Event):
    """The interpreter has gone on as if this held. The arguments are the networks at stake."""

    belief: Belief


class Context(Event):
    """What follows runs in this context, up to the `Left` whose receiver this term is."""


@dataclass(frozen=True, slots=True)
class Autocast(Context):
    is_on: int


@dataclass(frozen=True, slots=True)
class Compiled(Context):
    refuses_double_backward: bool = True


@dataclass(frozen=True, slots=True)
class Checkpointed(Context):
    """The arguments are the inputs."""

    is_reentrant: int


class SavesAside(Context):
    """Hooks take the saved tensors, so that autograd notices no write to them."""


class UnknownContext(Context):
    """The receiver is the context manager or decorator."""


@dataclass(frozen=True, slots=True)
class Left(Event):
    """The one argument is what was computed in the context."""

    is_one_graph: bool = False  # nothing in it would make a compiler start a second graph


@dataclass(frozen=True, slots=True)
class Syncs(Event):
    """From now on, the optimizers among the arguments step and clear only under this guard."""

    when: int
