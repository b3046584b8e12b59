"""Everything that a replay builds up."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import NamedTuple

from gradfix._autograd.graph import Node, Optimizer, Tensor, Weight
from gradfix._autograd.replay.gradients import Gradients
from gradfix._autograd.replay.ownership import Ownership
from gradfix._autograd.replay.tensors import Tensors
from gradfix._interp.conditions import truth
from gradfix._interp.guards import FALSE
from gradfix._interp.machine import Machine
from gradfix._interp.values import Term, Value, options_of
from gradfix._torch import roles
from gradfix._torch.library import Torch
from gradfix._torch.roles import Roles


class Assumption(NamedTuple):
    """An excerpt's unbound name is a network's output, made anew where `at` reads it."""

    network: Term
    at: ast.AST


class State:
    def __init__(
        self, machine: Machine, known: Roles, assumptions: Mapping[Term, Assumption]
    ) -> None:
        assert isinstance(machine.library, Torch)
        self.hooks, self.shortcuts = machine.library.hooks, machine.library.shortcuts
        self.machine = machine
        self.guards = machine.guards
        self.roles = known
        self.assumptions = assumptions
        self.ownership = Ownership(self.guards, known)
        self.tensors = Tensors(self.guards, self.ownership)
        self.gradients = Gradients(self.guards)
        self.identities: dict[Term, Tensor] = {}  # by origin, for what no operation has made
        self.cuts: dict[Term, int] = {}  # operations that dropped a graph, and under what guard
        self.unrecorded: dict[Term, set[Weight]] = {}  # networks that ran under `no_grad`
        self.reruns: dict[Term, dict[int, list[tuple[int, Node]]]] = {}
        self.layers_by_part: dict[int, list[tuple[int, Weight, str]]] = {}
        self.unseen_sharing: str | None = None  # why graphs that look apart may not be
        self.fuses_outputs = False  # a compiled or checkpointed call gives its outputs one node
        self.packs_sequences = False
        self.toggled: dict[Weight, int] = {}
        self.reparametrized: dict[Value, Term] = {}
        self.backward_hooked: set[Value | None] = set()
        self.ordinals: dict[int, int] = {}

    def truth(self, value: Value | None) -> int:
        return FALSE if value is None else truth(self.machine, value)

    def optimizers(self, value: Value | None, guard: int) -> list[tuple[int, Optimizer]]:
        return [
            (self.guards.both(guard, inner_guard), self.ownership.optimizers[term])
            for inner_guard, option in (options_of(value) if value else ())
            for term in roles.shadows(option)
            if term in self.ownership.optimizers
        ]

    def numbered(self, recipe: int) -> int:
        """Tell apart things that are made alike, such as two layers of one size."""
        self.ordinals[recipe] = self.ordinals.get(recipe, 0) + 1
        return hash((recipe, self.ordinals[recipe]))
