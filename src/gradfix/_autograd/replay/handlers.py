"""Sends each term of the log to the code that replays it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from gradfix._autograd.graph import Tensor
from gradfix._autograd.replay import attributes, calls, mutations, reruns
from gradfix._autograd.replay.state import Assumption, State
from gradfix._interp.machine import Machine
from gradfix._interp.values import Kind, Term
from gradfix._torch import operations
from gradfix._torch.events import (
    Checkpointed,
    Copy,
    Output,
    Planned,
    Reparametrized,
    Rerun,
    Toggled,
    Wrapped,
)
from gradfix._torch.operations import Effect
from gradfix._torch.roles import Roles


def replay(machine: Machine, roles: Roles, assumptions: Mapping[Term, Assumption]) -> State:
    state = State(machine, roles, assumptions)
    tensors = state.tensors.of
    for term in machine.log:
        tensors[term] = _HANDLERS[term.kind](state, term) or Tensor(0, is_inert=True)
    return state


def _operator(state: State, term: Term) -> Tensor:
    inputs = state.tensors.inputs(term.args)
    effect = operations.effect_of(term.name) or Effect.UNSURE
    if effect in (Effect.NUMBER, Effect.FRESH) or term.name in ("mod", "floordiv"):
        is_mask = effect is Effect.FRESH and any(tensor.is_tensor for _, _, tensor in inputs)
        recipe = state.tensors.recipe_of(term, term.name)
        return Tensor(recipe, is_tensor=is_mask, is_inert=effect is Effect.NUMBER)
    result = state.tensors.operate(term, term.name, effect, inputs)
    result.is_inert = result.is_number = True
    for _, _, tensor in inputs:
        result.is_inert &= tensor.is_inert
        result.is_number &= tensor.is_number or tensor.is_inert
    return result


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
    Wrapped: mutations.wrapped,
    Checkpointed: mutations.checkpointed,
    Reparametrized: mutations.reparametrized,
    Toggled: mutations.toggled,
}
_HANDLERS: dict[Kind, Callable[[State, Term], Tensor | None]] = {
    Kind.IMPORT: attributes.imported,
    Kind.FREE: attributes.unseen,
    Kind.FOREIGN: attributes.unseen,
    Kind.UNKNOWN: attributes.uncertain,
    Kind.PICK: attributes.uncertain,
    Kind.SKIPPED: calls.skipped,
    Kind.ATTRIBUTE: attributes.attribute,
    Kind.ITEM: attributes.item,
    Kind.ELEMENT: attributes.item,
    Kind.CALL: calls.call,
    Kind.METHOD: calls.method,
    Kind.OPERATOR: _operator,
    Kind.UPDATE: mutations.update,
    Kind.SET_ATTRIBUTE: mutations.set_attribute,
    Kind.SET_ITEM: mutations.set_item,
    Kind.ESCAPE: _escape,
    Kind.DISCARD: lambda state, term: None,
    Kind.EVENT: _event,
}
