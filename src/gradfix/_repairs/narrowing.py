"""Confines a backward pass to the network that it trains, where no single detach can."""

from __future__ import annotations

from typing import NamedTuple

from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.values import Instance, Kind, Term, Value
from gradfix._rewrite.edits import SetKeyword
from gradfix._torch.events import Whole
from gradfix._torch.modules import is_module
from gradfix._torch.terms import layer_name


class Narrowing(NamedTuple):
    edit: SetKeyword
    network: str


def narrowed(trace: Trace, backward: Backward) -> Narrowing | None:
    """Autograd runs only the nodes that lead to `inputs`, so the others may be stale or freed."""
    term = backward.term
    is_plain = term.kind is Kind.METHOD and term.receiver in backward.losses
    if not is_plain or backward.inputs is not None or backward.creates_graph:
        return None
    if any(node.context for node in backward.reach) or any(trace.replicas_reached(backward)):
        return None  # a reentrant checkpoint refuses `inputs`, and DDP waits for all its weights
    if trace.useful_to(backward, by_anyone=True) != trace.useful_to(backward):
        return None  # another step applies the rest of its gradients, which may be meant
    name = _network_of_step(trace, backward)
    if name is None:
        return None
    code = f"[p for p in {name}.parameters() if p.requires_grad]"  # a frozen one would raise
    return Narrowing(SetKeyword(span_of(term), "inputs", code), name)


def _network_of_step(trace: Trace, backward: Backward) -> str | None:
    """How the statements before it spell the module that has just the weights to train."""
    statement, intended = backward.term.by, trace.intended_for(backward)
    block = st.block_of(statement)
    start = statement.trip.start if statement.trip else statement.frame.start
    for other in reversed(st.during(trace, start, statement.start)):
        for node, binding in other.reads if other.node in block else ():
            if syntax.is_path(node) and intended and _weights_of(trace, binding.value) == intended:
                return statement.frame.file.text_of(node)
    return None


def _weights_of(trace: Trace, module: Value) -> set[Weight]:
    if isinstance(module, Instance) and is_module(module):
        listings = (t for t in trace.terms(Kind.EVENT) if isinstance(t.event, Whole))
        module = next((whole for whole in listings if whole.receiver is module), module)
    elif not isinstance(module, Term) or not layer_name(module):
        return set()
    return {weight for _, weight in trace.network_weights(module)}
