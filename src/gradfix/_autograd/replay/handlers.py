"""Sends each term of the log to the code that replays it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from gradfix._autograd.graph import Tensor
from gradfix._autograd.replay import (
    attributes,
    calls,
    computing,
    exposure,
    freezing,
    libraries,
    mutations,
    optimizers,
    reruns,
    surroundings,
    unseen,
)
from gradfix._autograd.replay.state import State, UnboundOutput
from gradfix._interp.machine import Machine
from gradfix._interp.values import Kind, Term
from gradfix._torch.events import (
    Autocast,
    Checkpointed,
    Compiled,
    Copy,
    Idle,
    Left,
    Output,
    Parameter,
    Planned,
    Reparametrized,
    Replicated,
    Rerun,
    SavesAside,
    Supposed,
    Syncs,
    Toggled,
    UnknownContext,
)
from gradfix._torch.guesses.record import Guesses
from gradfix._torch.roles import Roles


def replay(
    machine: Machine, roles: Roles, unbound_outputs: Mapping[Term, UnboundOutput], guesses: Guesses
) -> State:
    state = State(machine, roles, unbound_outputs, guesses)
    tensors, models = state.tensors.of, roles.models
    for term in machine.log:
        is_described = term in models and term.event is None
        handler = libraries.replay if is_described else _HANDLERS[term.kind]
        tensors[term] = handler(state, term) or Tensor(0, is_inert=True)
    exposure.settle(state)
    return state


def _update(state: State, term: Term) -> Tensor:
    return mutations.update(state, term) or computing.operator(state, term)


def _item(state: State, term: Term) -> Tensor | None:
    if term not in state.roles.from_factories:
        return attributes.item(state, term)
    optimizers.fill(state, term, state.ownership.optimizers[term])
    return None


def _escape(state: State, term: Term) -> None:
    state.tensors.escape(term, state.tensors.inputs(term.args))


def _event(state: State, term: Term) -> Tensor | None:
    handler = _EVENTS.get(type(term.event))
    return handler(state, term, term.event) if handler else None


_EVENTS: dict[type, Callable[[State, Term, Any], Tensor | None]] = {
    Planned: reruns.planned,
    Rerun: reruns.rerun,
    Output: reruns.output,
    Copy: mutations.copied,
    Parameter: attributes.parameter,
    Idle: computing.idle,
    Supposed: unseen.supposed,
    Replicated: surroundings.replicated,
    Syncs: surroundings.syncs,
    Left: surroundings.left,
    **dict.fromkeys(
        (Autocast, Compiled, Checkpointed, SavesAside, UnknownContext), surroundings.entered
    ),
    Reparametrized: mutations.reparametrized,
    Toggled: freezing.toggled,
}
_HANDLERS: dict[Kind, Callable[[State, Term], Tensor | None]] = {
    Kind.IMPORT: attributes.imported,
    Kind.FREE: attributes.unseen,
    Kind.FOREIGN: attributes.unseen,
    Kind.UNKNOWN: attributes.uncertain,
    Kind.PICK: attributes.uncertain,
    Kind.SKIPPED: unseen.skipped,
    Kind.ATTRIBUTE: attributes.attribute,
    Kind.ITEM: _item,
    Kind.ELEMENT: attributes.item,
    Kind.CALL: calls.call,
    Kind.METHOD: calls.method,
    Kind.OPERATOR: computing.operator,
    Kind.UPDATE: _update,
    Kind.SET_ATTRIBUTE: mutations.set_attribute,
    Kind.SET_ITEM: mutations.set_item,
    Kind.ESCAPE: _escape,
    Kind.DISCARD: lambda state, term: None,
    Kind.EVENT: _event,
}
