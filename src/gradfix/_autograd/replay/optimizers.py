"""Replays the making of an optimizer: which weights it gets, and with which options."""

from __future__ import annotations

from collections import Counter

from gradfix._autograd.graph import Optimizer, Refused, Tensor, Weight, Weights
from gradfix._autograd.replay import refusals
from gradfix._autograd.replay.state import State
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import Kind, Seq, Table, Term, options_of
from gradfix._torch import roles, spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import layer_name


def fill(state: State, term: Term, optimizer: Optimizer) -> None:
    guards, tensors = state.guards, state.tensors
    is_from_factory = term in state.roles.from_factories
    held = _given_to_factory(state, term) if is_from_factory else _listed(state, term, optimizer)
    for weight, guard in held.items():
        state.ownership.give(optimizer, [(guard, weight)])
        state.ownership.trust(weight)
        if weight.is_network and not _ever_runs(state, weight.term):
            # Such as `model.get_submodule(name)`: another name for a network that does run.
            every = state.ownership.every
            state.ownership.give(optimizer, [(guards.doubt, other) for other in every])
    for weight in held:
        if weight.is_network and not roles.is_modelled(weight.term):
            whole = roles.root_of(weight.term)
            optimizer.holds_foreign |= not state.suppose(Belief.OWN_WEIGHTS, whole, term)
    others = tensors.inputs((*term.args[1:], *term.kwargs.values()))
    unheld = (weight for _, weight in tensors.weights_in(others) if weight not in held)
    state.ownership.give(optimizer, [(guards.doubt, weight) for weight in unheld])
    model = state.roles.models.get(term)
    optimizer.is_fused = TRUE if model and model.is_silent else _is_fused(state, term)


def has_known_options(made: Term) -> bool:
    more = options_of(made.kwargs["**"]) if "**" in made.kwargs else ()
    return all(isinstance(table, Table) and table.is_exact for _, table in more)


def _is_fused(state: State, made: Term) -> int:
    guards, is_fused = state.guards, state.truth(made.kwargs.get("fused"))
    for guard, table in options_of(made.kwargs["**"]) if "**" in made.kwargs else ():
        cell = table.cells.get(("constant", "fused")) if isinstance(table, Table) else None
        if cell is not None:
            is_fused = guards.either(is_fused, guards.both(guard, state.truth(cell.value)))
    return is_fused


def _given_to_factory(state: State, term: Term) -> dict[Weight, int]:
    tensors, guards = state.tensors, state.guards
    given = Seq.of(*roles.handed_to(term))
    weights = [*tensors.network_weights(given), *tensors.weights_in(tensors.inputs([given]))]
    for value in roles.handed_to(term):  # a wrapper, such as Lookahead
        for guard, inner in state.optimizers(value, TRUE):
            weights += [(guards.both(guard, own), weight) for weight, own in inner.weights.items()]
    held: dict[Weight, int] = {}
    is_sure = term in state.roles.models or state.suppose(Belief.HOLDS_GIVEN, term)
    for guard, weight in weights:
        held[weight] = guards.either(held.get(weight, FALSE), guard) if is_sure else guards.doubt
    return held if is_sure else dict.fromkeys(state.ownership.every, guards.doubt) | held


def _listed(state: State, term: Term, optimizer: Optimizer) -> dict[Weight, int]:
    guards, tensors = state.guards, state.tensors
    inputs = tensors.inputs([term.argument(0, "params")])
    held: dict[Weight, int] = {}
    computed = [entry for entry in inputs if entry[2].is_tensor and not entry[2].weights]
    refusals.needs_no_graph(
        state, Refused.NON_LEAF, term, computed if optimizer.is_torch else [], TRUE
    )
    for guard, through, tensor in inputs:
        if tensor.weights or through.origin in state.roles.networks or tensor.is_inert:
            continue
        if own := _listed_by_method(state, term, through):
            held.update((weight, guards.both(guard, within)) for within, weight in own)
        else:
            _hold_unknown(state, optimizer, through, tensor)
    groups: Counter[Weight] = Counter()
    for entry in inputs:
        is_filtered = entry[1] in state.roles.asked_if_trainable
        weights = [(g, w) for g, w in tensors.weights_in([entry]) if not is_filtered or w.enabled]
        groups.update({weight for _, weight in weights})
        for guard, weight in weights:
            held[weight] = guards.either(held.get(weight, FALSE), guard)
    for weight, guard in held.items():
        # A test on each parameter picks some of a network's weights, not all or none of them.
        exists = guards.both(term.guard, weight.term.guard)
        if guards.plausible(guards.without(exists, guard)):
            is_split = groups[weight] > 1 and state.roles.has_no_rival(term)
            is_whole = is_split and state.suppose(Belief.HOLDS_GIVEN, term)
            held[weight] = exists if is_whole else guards.both(guard, guards.doubt)
    return held


def _listed_by_method(state: State, term: Term, listing: Term) -> Weights:
    """As by `model.parameter_groups()`, where the network is not seen."""
    is_method = listing.kind is Kind.METHOD and state.roles.has_no_rival(term)
    own = state.tensors.network_weights(listing.receiver) if is_method else ()
    return own if own and state.suppose(Belief.HOLDS_GIVEN, term) else ()


def _ever_runs(state: State, network: Term) -> bool:
    is_result = network.kind in (Kind.METHOD, Kind.CALL) and not layer_name(network)
    used = (
        state.roles.used.get(network, set()) - spellings.MODULE_METHODS - spellings.SELF_RETURNING
    )
    parts = len(state.ownership.within(network)) > 1
    is_named_anew = is_result and network not in state.roles.models
    return not is_named_anew or parts or network in state.roles.called or "forward" in used


def _hold_unknown(state: State, optimizer: Optimizer, term: Term, tensor: Tensor) -> None:
    is_single = tensor.is_tensor or (
        term.kind in (Kind.FREE, Kind.FOREIGN)
        and not by_name.is_parameter_list(term.name)
        and state.suppose(Belief.ONE_TENSOR, term)
    )
    if is_single:
        tensor.sources = [(g, node) for g, node in tensor.sources if not node.is_foreign]
        leaf = state.tensors.new_leaf(term, TRUE if not tensor.is_tensor else FALSE)
        tensor.weights = [(TRUE, leaf)]
    if not tensor.is_tensor:
        unsure = state.guards.doubt
        state.ownership.give(optimizer, [(unsure, w) for w in state.ownership.every])
