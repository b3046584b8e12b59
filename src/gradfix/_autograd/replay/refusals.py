"""Notes the calls that PyTorch refuses for the state that a tensor is in at that moment."""

from __future__ import annotations

from collections.abc import Iterable

from gradfix._autograd.graph import Refusal, Refused, Tensor
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp.values import Term, dotted_name
from gradfix._torch import exports


def write(state: State, term: Term, target: Input, others: list[Input]) -> None:
    guard, through, tensor = target
    guards, leaf = state.guards, _viewed_leaf(tensor)
    if not tensor.is_tensor or dotted_name(term.receiver).startswith("torch.nn.init."):
        return
    happens = guards.both(guards.both(term.guard, guard), term.mode)
    for held, weight in leaf.weights if happens else ():
        if raises := guards.plausible(guards.both(guards.both(happens, held), weight.enabled)):
            nodes = [e.node for e in state.tensors.edges(others) if guards.plausible(e.guard)]
            refusal = Refusal(Refused.WRITE_TO_LEAF, term, raises, through, nodes, weight)
            refusal.is_trained = bool(weight.is_network or weight.owners or weight.has_gradient)
            refusal.reads_weights = bool(state.tensors.weights_in(others))
            state.refusals.append(refusal)
            return


def _viewed_leaf(tensor: Tensor) -> Tensor:
    while not tensor.weights and tensor.base is not None and tensor.base.writes is tensor.writes:
        tensor = tensor.base
    return tensor


def needs_no_graph(
    state: State, refused: Refused, term: Term, inputs: Iterable[Input], when: int
) -> None:
    guards = state.guards
    for guard, through, tensor in inputs:
        happens = guards.both(guards.both(term.guard, guard), when)
        for held, node in tensor.sources if happens else ():
            if raises := guards.plausible(guards.both(happens, held)):
                state.refusals.append(Refusal(refused, term, raises, through, [node]))
                break
        for held, weight in tensor.weights if refused is Refused.EXPORT else ():
            raises = guards.plausible(guards.both(guards.both(happens, held), weight.enabled))
            if raises and tensor.is_tensor:
                state.refusals.append(Refusal(refused, term, raises, through, [], weight))
                break


def export(state: State, term: Term) -> None:
    if term.mode and (values := exports.read_as_arrays(term)):
        needs_no_graph(state, Refused.EXPORT, term, state.tensors.inputs(values), term.mode)
