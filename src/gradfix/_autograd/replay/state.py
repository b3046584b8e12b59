"""Everything that a replay builds up."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NamedTuple

from gradfix._autograd.graph import Node, Optimizer, Refusal, Replica, Tensor, Weight, Weights
from gradfix._autograd.replay.gradients import Gradients
from gradfix._autograd.replay.ownership import Ownership
from gradfix._autograd.replay.tensors import Surroundings, Tensors
from gradfix._interp.conditions import truth
from gradfix._interp.guards import FALSE
from gradfix._interp.machine import Machine
from gradfix._interp.values import Instance, Term, Value, options_of
from gradfix._torch import roles
from gradfix._torch.guesses.record import Guesses
from gradfix._torch.library import Torch
from gradfix._torch.plans import Plan
from gradfix._torch.roles import Roles


class UnboundOutput(NamedTuple):
    """An excerpt's unbound name is a network's output, made anew where `at` reads it."""

    network: Term
    at: ast.AST


class State:
    def __init__(
        self,
        machine: Machine,
        known: Roles,
        unbound_outputs: Mapping[Term, UnboundOutput],
        guesses: Guesses,
    ) -> None:
        assert isinstance(machine.library, Torch)
        self.hooks, self.shortcuts = machine.library.hooks, machine.library.shortcuts
        self.wrappers = machine.library.wrappers
        self.machine = machine
        self.guards = machine.guards
        self.roles = known
        self.unbound_outputs = unbound_outputs
        self.guesses, self.suppose = guesses, guesses.suppose
        self.ownership = Ownership(self.guards, known, guesses)
        self.tensors = Tensors(self.guards, self.ownership, guesses)
        self.gradients = Gradients(self.guards)
        self.identities: dict[Term, Tensor] = {}  # by origin, for what no operation has made
        self.cuts: dict[Term, int] = {}  # operations that dropped a graph, and under what guard
        self.unrecorded: dict[Term, set[Weight]] = {}  # networks that ran under `no_grad`
        self.reruns: dict[Term, dict[int, list[tuple[int, Node]]]] = {}
        self.layers_by_part: dict[int, list[tuple[int, Weight, bool]]] = {}
        self.partly_frozen: set[Plan] = set()
        self.unseen_sharing: str | None = None  # why graphs that look apart may not be
        self.packs_sequences = False
        self.toggled: dict[Weight, int] = {}
        self.reparametrized: dict[Value, Term] = {}
        self.backward_hooked: set[Value | None] = set()
        self.ordinals: dict[int, int] = {}
        self.castings = [(-1, FALSE)]  # from each time on, the guard under which autocast is on
        self.refusals: list[Refusal] = []
        self.early_reads: dict[Term, set[Weight]] = {}  # of a `.grad` that is None
        self.leafless_reads: dict[Term, list[Node]] = {}  # of the `.grad` of what is no leaf
        self.replicas: list[Replica] = []
        self.outer_surroundings: dict[Term, Surroundings] = {}  # by the term that entered a context
        self.holdings: dict[Term, Weights] = {}  # what unknown objects were made with
        self.shown_objects: dict[Instance, Term] = {}  # with the unknown call that got them
        self.checkpointed: dict[Term, int] = {}  # networks that run again in their backward pass
        self.may_have_global_hook = False
        self.handed_over: dict[Term, Term] = {}  # modules, with the unknown call that got them

    def truth(self, value: Value | None) -> int:
        return FALSE if value is None else truth(self.machine, value)

    def optimizers(self, value: Value | None, guard: int) -> list[tuple[int, Optimizer]]:
        return [
            (self.guards.both(guard, inner_guard), self.ownership.optimizers[term])
            for inner_guard, option in (options_of(value) if value else ())
            for term in roles.shadows(option)
            if term in self.ownership.optimizers
        ]

    def may_be_hooked(self, layer: Term) -> bool:
        """By unseen code that was given it. Such a hook may cut what goes into the layer."""
        return not self.guesses.are_allowed and layer.origin in self.handed_over

    def numbered(self, recipe: int) -> int:
        """Tell apart things that are made alike, such as two layers of one size."""
        self.ordinals[recipe] = self.ordinals.get(recipe, 0) + 1
        return hash((recipe, self.ordinals[recipe]))
