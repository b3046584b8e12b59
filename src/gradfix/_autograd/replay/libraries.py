"""Replays what the model of a library describes."""

from __future__ import annotations

from gradfix._autograd.graph import Tensor
from gradfix._autograd.replay import attributes, calls, freezing, unseen
from gradfix._autograd.replay.state import State
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import NONE, Kind, Term, options_of
from gradfix._torch import roles
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries.vocabulary import Does


def replay(state: State, term: Term) -> Tensor | None:
    tensors, does = state.tensors, state.roles.models[term].does
    match does:
        case Does.READS:
            return Tensor(tensors.recipe_of(term, term.name), is_inert=True)
        case Does.COMPUTES | Does.MAY_VIEW | Does.MAY_COMPUTE:
            return _computed(state, term, does)
        case Does.MAKES_NETWORK | Does.MAKES_OPTIMIZER:
            return calls.call(state, term)
        case Does.HOLDS:
            state.holdings[term] = unseen.networks_given(state, term)
            return Tensor(tensors.recipe_of(term, term.name))
        case Does.WRAPS:
            return None
        case Does.ADAPTS | Does.FREEZES | Does.CHECKPOINTS:
            _change(state, term, does)
            return None
        case Does.RUNS | Does.RUNS_PART:
            return _run(state, term, does)
    if term.origin not in state.identities:
        state.identities[term.origin] = _field(state, term, does)
    return state.identities[term.origin]


def _computed(state: State, term: Term, does: Does) -> Tensor:
    tensors, doubt = state.tensors, state.guards.doubt
    given = unseen.arguments(state, term)
    inputs = [*given, *tensors.inputs([term.receiver])]
    if not term.mode:
        attributes.note_cut(state, term, inputs)
    is_one = does is not Does.MAY_COMPUTE
    result = tensors.operate(term, term.name, inputs if is_one else tensors.doubted(inputs), doubt)
    result.is_tensor, result.is_sequence = is_one, not is_one
    if does is Does.MAY_VIEW:
        result.base = given[0][2] if given else None
    else:
        for _, node in result.sources:
            node.saved = [*tensors.histories(inputs, doubt), (doubt, result.writes)]
    return result


def _change(state: State, term: Term, does: Does) -> None:
    guards = state.guards
    network = term.receiver if term.kind is Kind.METHOD else term.argument(0, "model")
    for guard, option in options_of(network or NONE):
        happens = guards.both(term.guard, guard)
        for owner in roles.origins(option):
            if does is Does.CHECKPOINTS:
                before = state.checkpointed.get(owner, FALSE)
                state.checkpointed[owner] = guards.either(before, happens)
                continue
            weights = state.ownership.within(owner)
            freezing.switch_perhaps(state, weights, happens)
            if does is Does.ADAPTS:  # the whole trains, but which of its parts do is not known
                own = [entry for entry in weights if entry[1].term is owner]
                freezing.switch(state, own, happens, TRUE)


def _run(state: State, term: Term, does: Does) -> Tensor:
    tensors, guards = state.tensors, state.guards
    owners, run = roles.origins(term.receiver), unseen.weights_run_by(state, term)
    member = "" if term.name == "forward" else term.name
    # Where the program tells parts apart, which of them lie behind a result is not known.
    is_split = (does is Does.RUNS_PART and len(run) > len(owners)) or any(
        guards.plausible(weight.enabled) != guards.suspected(weight.enabled) for _, weight in run
    )
    if (is_split and term.mode) or any(map(state.may_be_hooked, owners)):
        result = unseen.network(state, term, member, run)
        is_partly_frozen = not all(guards.plausible(weight.enabled) for _, weight in run)
        has_graph = any(tensor.sources for _, _, tensor in unseen.arguments(state, term))
        if does is Does.RUNS_PART and is_partly_frozen and not has_graph:  # it may run only those
            result.sources = [(guards.both(g, guards.doubt), node) for g, node in result.sources]
        return result
    result = unseen.opaque(state, term, member, run)
    for _, node in result.sources:
        node.saved = [*node.saved, *tensors.histories(unseen.arguments(state, term), guards.doubt)]
    return result


def _field(state: State, term: Term, does: Does) -> Tensor:
    tensors, guards = state.tensors, state.guards
    is_tensor = does in (Does.GIVES_LOSS, Does.GIVES_TENSOR)
    result = Tensor(tensors.recipe_of(term, term.name), is_tensor=is_tensor)
    for guard, whole, _ in tensors.edges(tensors.inputs([term.receiver])):
        if does is not Does.GIVES_LOSS:
            whole.saved = [*whole.saved, (guards.doubt, result.writes)]
        if does is Does.GIVES_SOME and whole.is_opaque:
            # Of two towers, or of an encoder and a decoder, it may come from either.
            is_plain = not whole.parents and all(guard == TRUE for guard, _ in whole.layers)
            if is_plain or state.suppose(Belief.NETWORK, whole.term, term):
                whole = attributes.own_node(state, whole)
            else:
                guard = guards.both(guard, guards.doubt)
        result.sources = [*result.sources, (guard, whole)]
    result.is_inert = not result.sources and not is_tensor
    return result
