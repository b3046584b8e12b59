"""The few things that a library's function, object or result may be said to do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class Does(Enum):
    READS = auto()  # gives no graph, keeps none, and changes nothing that autograd notices
    COMPUTES = auto()  # gives one tensor, passes gradients to all its inputs, and keeps none
    MAY_VIEW = auto()  # the same, but it saves none of them, and may give the first or a view of it
    MAY_COMPUTE = auto()  # gives several tensors, each of which depends on some of its inputs
    MAKES_NETWORK = auto()  # a trainable module with weights of its own
    MAKES_OPTIMIZER = auto()  # which steps in place, and does not clear
    HOLDS = auto()  # keeps the networks that it is given, and leaves them as they are
    WRAPS = auto()  # gives back the network, or something that runs just as it does
    ADAPTS = auto()  # the same, with trainable weights added
    FREEZES = auto()  # the same, expected to be frozen
    CHECKPOINTS = auto()  # from now on, the network's backward pass runs it again
    RUNS = auto()  # the whole network, and keeps nothing
    RUNS_PART = auto()  # some of its layers
    GIVES_LOSS = auto()  # a field of a run's result: a tensor behind which lies the whole run
    GIVES_TENSOR = auto()  # the same, but the run may have saved it
    GIVES_OBJECT = auto()  # the same, but no tensor
    GIVES_SOME = auto()  # a field behind which lies an unknown part of the run


@dataclass(frozen=True, eq=False)
class Model:
    """What a call or a read does, and what can be done with its result. All else is unknown."""

    does: Does
    call: Model | None = None
    methods: Mapping[str, Model] = field(default_factory=dict)
    other_methods: Model | None = None
    fields: Mapping[str, Model] = field(default_factory=dict)  # also by key, and by position
    other_fields: Model | None = None
    unless: frozenset[str] = frozenset()  # keywords that make it unknown, if not False or None
    copies: bool = False  # a network that shares no weights with one that it is made from
    is_silent: bool = False  # an optimizer whose steps autograd may not notice


Library = Mapping[str, Model]  # by a pattern for the rest of the dotted name; the first counts

READS = Model(Does.READS)
READER = Model(Does.READS, call=READS, other_methods=READS)
COMPUTES = Model(Does.COMPUTES)
MAY_VIEW = Model(Does.MAY_VIEW)
FUNCTION = Model(Does.READS, call=COMPUTES)  # an object without weights, such as a criterion
OPTIMIZER = Model(Does.MAKES_OPTIMIZER)
SILENT_OPTIMIZER = Model(Does.MAKES_OPTIMIZER, is_silent=True)
TENSOR = Model(Does.GIVES_TENSOR)
SOME = Model(Does.GIVES_SOME)


def each(names: str, model: Model) -> dict[str, Model]:
    return dict.fromkeys(names.split(), model)
