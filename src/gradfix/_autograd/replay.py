"""Goes through the interpreter's log as autograd would."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gradfix._autograd import attributes, calls, mutations, operations, reruns
from gradfix._autograd.graph import Tensor
from gradfix._autograd.operations import Effect
from gradfix._autograd.roles import Roles
from gradfix._autograd.state import Assumption, State
from gradfix._interp.machine import Machine
from gradfix._interp.values import Kind, Term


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
        shape = state.tensors.shape_of(term, term.name)
        return Tensor(shape, is_tensor=is_mask, is_inert=effect is Effect.NUMBER)
    result = state.tensors.operate(term, term.name, effect, inputs)
    result.is_inert = result.is_number = True
    for _, _, tensor in inputs:
        result.is_inert &= tensor.is_inert
        result.is_number &= tensor.is_number or tensor.is_inert
    return result


def _escape(state: State, term: Term) -> None:
    state.tensors.escape(term, state.tensors.inputs(term.args))


_MARKS: dict[str, Callable[[State, Term], Tensor | None]] = {
    "ran": reruns.ran,
    "rerun": reruns.rerun,
    "output": reruns.output,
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
    Kind.MARK: lambda state, term: _MARKS.get(term.name, mutations.mark)(state, term),
}
