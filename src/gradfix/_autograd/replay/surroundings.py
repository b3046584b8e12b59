"""Replays the contexts and wrappers that change how autograd treats what runs inside them."""

from __future__ import annotations

from gradfix._autograd.graph import Replica
from gradfix._autograd.replay.state import State
from gradfix._interp.guards import TRUE
from gradfix._interp.values import Kind, Term
from gradfix._torch.events import (
    Autocast,
    Checkpointed,
    Compiled,
    Context,
    Left,
    Replicated,
    Syncs,
    UnknownContext,
)
from gradfix._torch.guesses.record import Belief


def entered(state: State, term: Term, context: Context) -> None:
    tensors = state.tensors
    outer = state.outer_surroundings[term] = tensors.surroundings
    if isinstance(context, Autocast):
        tensors.surroundings = outer._replace(casts=context.is_on)
        state.castings.append((term.time, context.is_on))
    elif isinstance(context, Compiled):
        tensors.surroundings = outer._replace(call=context)
    elif isinstance(context, Checkpointed):  # its backward runs it again, on the weights of then
        tensors.surroundings = outer._replace(hides=TRUE, call=outer.call or context)
    elif not isinstance(context, UnknownContext):
        tensors.surroundings = outer._replace(hides=TRUE)
    elif isinstance(manager := term.receiver, Term) and (
        manager.kind is Kind.IMPORT or not tensors.of[manager].is_inert
    ):
        tensors.surroundings = outer._replace(unknown=manager)


def left(state: State, term: Term, event: Left) -> None:
    """The outputs of a compiled call, or of a reentrant checkpoint, come from one node."""
    guards, tensors, start = state.guards, state.tensors, term.receiver
    assert isinstance(start, Term)
    tensors.surroundings, context = state.outer_surroundings.pop(start), start.event
    if isinstance(context, Autocast):
        state.castings.append((term.time, tensors.surroundings.casts))
    outputs = [e for e in tensors.inputs(term.args) if e[2].sources and e[1].time > start.time]
    if isinstance(context, Checkpointed):
        given = tensors.inputs(start.args)
        is_joined, exists = context.is_reentrant, tensors.any_needs_grad(given)
        if not is_joined and len(outputs) == 1:
            is_joined = exists = TRUE
        saved = tensors.histories(given, TRUE)
    elif isinstance(context, Compiled) and len({entry[1] for entry in outputs}) > 1:
        is_whole = context.refuses_double_backward and (
            event.is_one_graph or state.suppose(Belief.ONE_GRAPH, start, term)
        )
        is_joined, exists, saved = TRUE if is_whole else guards.doubt, TRUE, []
    else:
        return
    joint = tensors.link(term, outputs, saves=TRUE) if is_joined else []
    for _, node in joint:
        node.context, node.saved = node.context or context, saved
    for _, _, tensor in outputs if joint else ():
        apart = [(guards.without(guard, is_joined), node) for guard, node in tensor.sources]
        joined = [(guards.both(guards.both(g, is_joined), exists), node) for g, node in joint]
        tensor.sources = [source for source in (*joined, *apart) if source[0]]


def replicated(state: State, term: Term, event: Replicated) -> None:
    held = state.tensors.network_weights(term.receiver)
    weights = {
        w for guard, w in held if state.guards.plausible(state.guards.both(guard, w.enabled))
    }
    if weights:
        state.replicas.append(Replica(term, weights, event.finds_unused, event.is_certain))


def syncs(state: State, term: Term, event: Syncs) -> None:
    for prepared in term.args:
        for _, optimizer in state.optimizers(prepared, TRUE):
            optimizer.syncs, optimizer.skips_batches = event.when, True
