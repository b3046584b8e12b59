"""The guesses that a run has made. With guessing off, an unknown may do anything instead."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from gradfix._interp.values import Term


class Belief(Enum):
    """Each completes a sentence that begins with the thing guessed about."""

    NO_GRAPH = "brings no graph with it"
    ONE_TENSOR = "gives one tensor, not a list or a tuple"
    COMPUTES = "only computes: it passes gradients back to its arguments, and keeps none of them"
    ONLY_READS = "only reads the numbers that it is given"
    CUTS = "gives a result with no graph"
    NETWORK = "is a trainable network that passes gradients back to its input, and keeps nothing"
    RUNS_PARTS = "runs the parts of it that are not frozen"
    OUTPUT = "is the output of the network that is stepped for this loss"
    PLAIN_CALL = "is a torch module with no hooks, and no `__call__` of its own"
    LEAVES_WEIGHTS = "does not freeze or hook the networks that it is given"
    LEAVES_PROGRAM = "adds no hook, and changes no network or optimizer"
    LEAVES_VARIABLES = "changes no setting, field or container that training reads"
    REPEATS = "does on its later calls only what it did on the first ones"
    FREEZES = "freezes or thaws the networks that it is given, as its name says"
    PICKS_ALIKE = "treats all parameters of a network alike"
    HOLDS = "holds the weights of the networks that its name suggests"
    HOLDS_GIVEN = "holds all the weights of the networks that it is made with"
    OWN_WEIGHTS = "shares no weights with another network"
    PLAIN_STEP = "steps as torch's default optimizers do: in place, and without clearing"
    STEPS_WHEN_CALLED = "is a method of an optimizer"
    STEPS = "steps the optimizer that it is given"
    LEAVES_GRADIENTS = "does not use or clear any gradient"
    BACKWARD = "goes backward as `Tensor.backward` does, and takes the same keywords"
    PREPARES = "gives back what it is given, as Accelerate and Fabric do"
    PLAIN_CONTEXT = "leaves gradient mode and precision as they are"
    ONE_GRAPH = "is compiled as one graph"
    PLAIN_TRAINER = "is run in one process, and in full precision"
    ONE_PROCESS = "is launched in one process"
    CALL_ORDER = "is called before training begins"
    TRAINED = "is run with gradients on, and a loss is made from all that it returns"
    NOT_CLEARED = "is called again with no `zero_grad` in between"
    REACHES = "gives gradients to the weights of the step that follows it"
    NO_OLD_GRAPH = "brings no graph from an earlier pass, and keeps none for a later one"
    NO_LATER_PASS = "is kept only to be read, not for a backward pass out of sight"
    AS_DECLARED = "is given a network of the class that it names, made with the default options"
    NO_DIMENSION = "indexes a loss that has no dimension, as torch's criteria give it"
    NO_LEFTOVERS = "leaves no gradient that its callers go on to use"


# These bear on whether a fix is safe, but can hide no fault.
DECIDE_ONLY_FIXES = frozenset(
    {
        Belief.ONE_TENSOR,
        Belief.OWN_WEIGHTS,
        Belief.PLAIN_CALL,
        Belief.PLAIN_TRAINER,
        Belief.ONE_PROCESS,
        Belief.NO_LEFTOVERS,
        Belief.NO_DIMENSION,
        Belief.NO_OLD_GRAPH,
        Belief.NO_LATER_PASS,
    }
)

# The run itself rests on these, so no replay can show what holds without them.
SHAPE_THE_RUN = frozenset(
    {Belief.LEAVES_VARIABLES, Belief.REPEATS, Belief.TRAINED, Belief.AS_DECLARED}
)


class Guess(NamedTuple):
    belief: Belief
    subject: Term


class Guesses:
    def __init__(self, *, are_allowed: bool) -> None:
        self.are_allowed = are_allowed
        self.made: dict[object, Guess] = {}
        self.relied_on: dict[Term, list[Guess]] = {}  # by the term concerned; empty if refused

    def suppose(self, belief: Belief, subject: Term, concerning: Term | None = None) -> bool:
        """Whether the caller may go on as if this were so. If it may, that is on record."""
        relied_on = self.relied_on.setdefault(concerning or subject, [])
        if self.are_allowed:
            key = (belief, subject.node, subject.name)
            relied_on.append(
                self.made.get(key) or self.made.setdefault(key, Guess(belief, subject))
            )
        return self.are_allowed

    def rely_again(self, earlier: Term, again: Term) -> None:
        self.relied_on.setdefault(again, []).extend(self.relied_on[earlier])
