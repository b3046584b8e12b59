"""The things that autograd keeps track of. Every link carries the guard under which it exists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import Term
from gradfix._torch.events import Context
from gradfix._torch.probed import Form


@dataclass(slots=True, eq=False, repr=False)
class Write:
    """An in-place change."""

    term: Term
    guard: int
    step: GradientUse | None = None
    is_silent: bool = False  # a fused step changes the numbers, and autograd does not notice


@dataclass(slots=True, eq=False, repr=False)
class Weight:
    """Leaves that train together: a layer's parameters, a network that is not seen, one tensor."""

    term: Term
    is_network: bool
    part: str = ""  # the name of one parameter of a layer, where the program tells them apart
    enabled: int = TRUE
    has_gradient: int = FALSE
    pending: list[tuple[int, Backward]] = field(default_factory=list)  # what `.grad` holds
    writes: list[Write] = field(default_factory=list)
    owners: list[Optimizer] = field(default_factory=list)
    is_watched: bool = False  # a hook sees its gradient


Weights = Sequence[tuple[int, Weight]]


@dataclass(slots=True, eq=False, repr=False)
class Optimizer:
    term: Term
    weights: dict[Weight, int] = field(default_factory=dict)
    is_fused: int = FALSE
    is_torch: bool = False  # its class is torch's own, or extends one
    holds_foreign: bool = False  # any graph from out of sight may lead to its weights
    syncs: int = TRUE  # Accelerate lets it step and clear only under this guard
    skips_batches: bool = False  # that guard has not always held
    deferred: list[tuple[Backward, int]] = field(default_factory=list)  # by steps that it skipped


class Edge(NamedTuple):
    guard: int
    node: Node
    through: Term  # the argument by which it enters


@dataclass(slots=True, eq=False, repr=False)
class Node:
    term: Term
    order: int
    parents: Sequence[Edge]
    weights: Weights = ()
    saves: int = FALSE
    saved: Sequence[tuple[int, list[Write]]] = ()  # the write history of each saved tensor
    freed: list[tuple[int, Backward]] = field(default_factory=list)
    hides: int = FALSE  # it saved copies or nothing, so that autograd notices no write
    context: Context | None = None  # the compiled or checkpointed call that it is a part of
    is_foreign: bool = False  # stands for a graph that came from out of sight
    layers: Weights = ()  # the networks that it runs, frozen or not
    is_opaque: bool = False  # a whole network that is not seen
    may_keep: bool = False  # unknown code, which may hold on to its arguments
    is_custom: bool = False  # its backward is the user's, or is watched by a hook
    is_watched: bool = False  # its gradient is kept or shown to a hook


@dataclass(slots=True, eq=False, repr=False)
class Tensor:
    """Whatever a term stands for. What is no tensor simply has no graph."""

    recipe: int  # a hash of how it was computed, blind to detaching and to when
    sources: Sequence[tuple[int, Node]] = ()
    weights: Weights = ()  # the leaves that it is
    writes: list[Write] = field(default_factory=list)  # shared with its views
    is_tensor: bool = False  # for certain
    is_sequence: bool = False
    form: Form | None = None  # of the operation that made it, if that gives several results
    distribution: str = ""  # the name of its class
    is_inert: bool = False  # it has no graph, and neither have its parts
    is_reader: bool = False  # its methods only read numbers, as a logger's do
    is_integer: bool = False
    is_number: bool = False
    base: Tensor | None = None  # which this is, or may be, a view of
    alias_of: Weights = ()  # as `p.detach()` is
    hides_writes: bool = False  # as `p.data` does
    gradient_of: Weights = ()
    optimizer: Optimizer | None = None  # whose `param_groups` this is part of


@dataclass(slots=True, eq=False, repr=False)
class Backward:
    term: Term
    guard: int
    roots: Sequence[Edge]
    losses: Sequence[Term]
    recipe: int
    retains: int
    is_query: bool  # `autograd.grad`, which writes no `.grad`
    creates_graph: bool
    reach: dict[Node, int] = field(default_factory=dict)  # the nodes that run, from the root up
    paths: dict[Node | Weight, int] = field(default_factory=dict)
    weights: dict[Weight, int] = field(default_factory=dict)
    inputs: set[Node | Weight] | None = None
    assurances: list[tuple[bool, bool, bool]] = field(default_factory=list)
    meant_for: dict[GradientUse, int] = field(default_factory=dict)
    arrivals: list[Arrival] = field(default_factory=list)
    cleared: set[Weight] = field(default_factory=set)
    suspect: Term | None = None  # what may have spoiled its graph, for all that is known

    @property
    def arrivals_at_updates(self) -> list[Arrival]:
        return [arrival for arrival in self.arrivals if arrival.use.updates]


@dataclass(slots=True, eq=False, repr=False)
class GradientUse:
    """A use of gradients: by an optimizer, or by code that reads `.grad`."""

    term: Term
    guard: int
    weights: dict[Weight, int]
    optimizer: Optimizer | None = None
    updates: bool = True  # False for a mere reader
    is_unseen: bool = False  # code that may or may not use them, and may clear them


@dataclass(slots=True, eq=False, repr=False)
class Clear:
    term: Term
    guard: int
    weights: Weights


@dataclass(slots=True, eq=False, repr=False)
class Arrival:
    """A backward's gradient for a weight arrives at a step."""

    backward: Backward
    use: GradientUse
    weight: Weight
    guard: int


class Damage(Enum):
    FREED = auto()
    STALE = auto()


@dataclass(slots=True, eq=False, repr=False)
class Fault:
    """A backward cannot run these nodes, for one cause."""

    backward: Backward
    cause: Backward | Write
    nodes: list[Node]
    guard: int
    is_silent: bool = False  # nothing raises, but the step has come between forward and backward

    @property
    def is_overwrite(self) -> bool:
        """Whether the cause is an in-place operation that is no update of weights."""
        return isinstance(self.cause, Write) and self.cause.step is None

    @property
    def damage(self) -> Damage:
        return Damage.FREED if isinstance(self.cause, Backward) else Damage.STALE


@dataclass(slots=True, eq=False, repr=False)
class Escape:
    term: Term
    sources: Sequence[tuple[int, Node]]


@dataclass(slots=True, eq=False, repr=False)
class Replica:
    """The weights under one `DistributedDataParallel`."""

    term: Term
    weights: set[Weight]
    finds_unused: bool
    is_certain: bool


class Refused(Enum):
    """Each says what PyTorch does not allow."""

    WRITE_TO_LEAF = "a leaf that needs gradients would be changed in place"
    NON_LEAF = "an optimizer would get a computed tensor"
    EXPORT = "a tensor with a graph would go to NumPy"
    COPY = "a tensor with a graph would be deep-copied"


@dataclass(slots=True, eq=False, repr=False)
class Refusal:
    """A call that raises, though no backward pass is involved."""

    kind: Refused
    term: Term
    guard: int
    subject: Term
    nodes: list[Node]  # the subject's graph or, for a write, that of what is written
    weight: Weight | None = None
    reads_weights: bool = False  # what is written comes straight from other leaves
    is_trained: bool = False  # the leaf is a network's, an optimizer's, or has a gradient
