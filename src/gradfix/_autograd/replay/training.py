"""Replays the calls that train: backward, grad, step, zero_grad, and the making of optimizers."""

from __future__ import annotations

from collections.abc import Iterable

from gradfix._autograd.graph import Backward, Edge, Node, Optimizer, Tensor, Weight, Weights
from gradfix._autograd.replay import optimizers
from gradfix._autograd.replay.curvature import is_straight
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import NONE, Const, Kind, Seq, Term, Value, options_of
from gradfix._torch import roles, spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries import launchers

_AUTOGRAD = ("torch.autograd.backward", "torch.autograd.grad")
_CLIPPING = spellings.words("clip_grad_norm clip_grad_norm_ clip_grad_value_ clip_gradients")
_HARMLESS = spellings.words("unscale_ accumulate no_sync no_backward_sync watch save_state")
_TRAINING_METHODS = spellings.words("backward manual_backward zero_grad") | _CLIPPING | _HARMLESS


def is_training_call(state: State, term: Term, name: str) -> bool:
    if term in state.roles.from_factories:
        return True
    if term.kind is Kind.CALL:
        is_maker = term in state.ownership.optimizers
        return is_maker or name in _AUTOGRAD or spellings.last(name) in _CLIPPING
    if name in _TRAINING_METHODS:
        return True
    if name in ("step", "add_param_group", "__init__"):
        return bool(
            state.optimizers(term.receiver, TRUE) or state.optimizers(term.argument(0), TRUE)
        )
    return False


def replay(state: State, term: Term, name: str) -> Tensor | None:
    tensors, member = state.tensors, spellings.last(name)
    own = state.optimizers(term.receiver, term.guard)
    is_maker = term.kind is Kind.CALL or term in state.roles.from_factories
    if is_maker and term in state.ownership.optimizers:
        optimizers.fill(state, term, state.ownership.optimizers[term])
    elif member in spellings.BACKWARD_CALLS:
        return _backward(state, term, member)
    elif member in _CLIPPING:
        given = Seq.of(*term.args[:1], *term.kwargs.values())
        weights = [*tensors.weights_in(tensors.inputs([given])), *tensors.network_weights(given)]
        weights += [
            (g, w)
            for _, o in state.optimizers(term.argument(0), TRUE)
            for w, g in o.weights.items()
        ]
        state.gradients.read(term, term.guard, weights)
        return Tensor(0, is_tensor=True)
    elif member == "unscale_":
        given_optimizers = state.optimizers(term.argument(0, "optimizer"), TRUE)
        scaled = [(g, w) for _, o in given_optimizers for w, g in o.weights.items()]
        state.gradients.read(term, term.guard, scaled)
    elif member in ("add_param_group", "__init__"):
        for _, optimizer in own:
            optimizers.fill(state, term, optimizer)
    elif member == "step":
        if own or roles.is_scaler(term.receiver) or state.suppose(Belief.STEPS, term):
            for guard, optimizer in own or state.optimizers(term.argument(0), term.guard):
                _step(state, term, guard, optimizer)
        else:
            hand_over(state, term, member, [])
    elif member == "zero_grad":
        flag = term.argument(0, "set_to_none")
        to_none = not isinstance(flag, Const) or bool(flag.value)
        for guard, optimizer in own:
            held = [(g, weight) for weight, g in optimizer.weights.items()]
            state.gradients.clear(
                term, state.guards.both(guard, optimizer.syncs), held, to_none=to_none
            )
        if not own:
            cleared = _cleared_with(state, term.receiver) or _anything(state, term)
            state.gradients.clear(term, term.guard, cleared, to_none=to_none)
    return None


def _step(state: State, term: Term, guard: int, optimizer: Optimizer) -> None:
    guards = state.guards
    is_known = optimizer.is_torch and optimizers.has_known_options(optimizer.term)
    if is_known or state.suppose(Belief.PLAIN_STEP, optimizer.term, term):
        state.gradients.step(term, guard, optimizer)
        return
    state.gradients.step(term, guard, optimizer, writes=guards.doubt)
    if not optimizer.is_torch:
        held = [(own, weight) for weight, own in optimizer.weights.items()]
        state.gradients.clear(term, guards.without(guard, guards.doubt), held, to_none=True)


def _cleared_with(state: State, network: Value | None) -> Weights:
    """Clearing a part of an unseen network is expected to clear what matters of the whole."""
    guards = state.guards
    return [
        (guards.both(guard, held ^ (held == guards.doubt)), weight)
        for guard, option in options_of(network or NONE)
        for held, weight in state.tensors.network_weights(option)
    ]


def _anything(state: State, term: Term) -> Weights:
    """A clear of something unknown is expected to clear every weight, but may clear none."""
    likely = state.guards.doubt ^ 1
    every = (*state.ownership.every, *state.tensors.leaves)
    return [(likely, weight) for weight in every]


def hand_over(state: State, term: Term, name: str, weights: Weights) -> None:
    """Unseen code is given these weights, or an optimizer: it may use or clear their gradients."""
    guards, given = state.guards, (*term.args, *term.kwargs.values())
    handed = [entry for value in given for entry in state.optimizers(value, term.guard)]
    is_stepped = by_name.steps(name) and handed and term.trip is not None
    if is_stepped and state.suppose(Belief.STEPS, term):
        for guard, optimizer in handed:
            _step(state, term, guard, optimizer)
    handed += state.optimizers(term.receiver, term.guard)
    weights = [*weights, *((g, w) for _, o in handed for w, g in o.weights.items())]
    if weights:
        state.holdings[term] = weights
    owners = [roles.root_of(owner) for owner in roles.origins(term.receiver)]
    kept = [entry for owner in owners for entry in state.holdings.get(owner, ())]
    may_be_optimizer = owners and by_name.updates(name) and not given
    called = f"{by_name.name_of(term.receiver)} {by_name.receiver_as_written(term.node)}"
    if not weights and may_be_optimizer and not by_name.is_no_optimizer(called):
        weights = _anything(state, term)
    elif (kept or may_be_optimizer) and not state.suppose(Belief.LEAVES_GRADIENTS, term):
        weights = [*weights, *(kept or _anything(state, term))]
    if not weights and by_name.may_clear(name):
        state.gradients.clear(term, term.guard, _anything(state, term), to_none=True)
    if any(weight.pending for _, weight in weights):
        # What is only expected to be held would exclude a read that is in doubt.
        read = [(TRUE if held == guards.doubt ^ 1 else held, weight) for held, weight in weights]
        state.gradients.read(term, guards.both(term.guard, guards.doubt), read).is_unseen = True
        is_aside = by_name.only_reports(name) or not (handed or by_name.may_train(name))
        if not is_aside or not state.suppose(Belief.LEAVES_GRADIENTS, term):
            state.gradients.clear(
                term, guards.without(term.guard, guards.doubt), weights, to_none=True
            )


def note_edit(state: State, term: Term, guard: int, inputs: Iterable[Input]) -> None:
    """Where these are gradients, or views of them, they may now be changed or zeroed."""
    for held, _, tensor in inputs:
        if weights := tensor.gradient_of or (tensor.base and tensor.base.gradient_of):
            state.gradients.read(term, state.guards.both(guard, held), weights).is_unseen = True


def expose(state: State, weights: Weights, given: list[Input], *, everything: bool = False) -> None:
    """From here on, something that is not followed may use the gradients of these weights."""
    held = [w for _, term, _ in given for _, o in state.optimizers(term, TRUE) for w in o.weights]
    every = (*state.ownership.every, *state.tensors.leaves) if everything else ()
    for weight in (*held, *every, *(weight for _, weight in weights)):
        weight.is_watched = True


def retain_position(term: Term) -> int:
    """The position that `retain_graph` has among this call's arguments."""
    return _first_option(term) + 1


def _takes_loss(term: Term) -> bool:
    return (
        term.kind is Kind.CALL
        or term.name == "manual_backward"
        or launchers.made_by(term.receiver) is not None
        or launchers.is_among(term.receiver)
        or by_name.is_launcher(by_name.name_of(term.receiver))
    )


def _first_option(term: Term) -> int:
    is_query = term.kind is Kind.CALL and getattr(term.receiver, "name", "").endswith("grad")
    return 2 if is_query else int(_takes_loss(term))


def _backward(state: State, term: Term, member: str) -> Tensor | None:
    guards, tensors = state.guards, state.tensors
    is_query, first = member == "grad", _first_option(term)
    loss = term.receiver
    if _takes_loss(term):
        loss = term.argument(0, "outputs") or term.kwargs.get("tensors") or term.kwargs.get("loss")
    roots = tensors.inputs([loss])
    given = tensors.inputs(term.args[:1])
    is_engine = _takes_loss(term) and isinstance(term.receiver, Term) and term.kind is Kind.METHOD
    is_engine &= launchers.made_by(term.receiver) is None
    if not _takes_loss(term) and not any(t.is_tensor for _, _, t in roots):
        tensors.escape(
            term, given if not guards.plausible(tensors.any_needs_grad([*roots, *given])) else ()
        )
        if guards.plausible(tensors.any_needs_grad(given)) and not guards.plausible(
            tensors.any_needs_grad(roots)
        ):
            roots, first, is_engine = given, 1, True
        elif all(tensor.is_inert for _, _, tensor in roots):
            return None
    if is_engine and not state.suppose(Belief.BACKWARD, term):
        tensors.escape(term, roots)
        roots = tensors.doubted(roots)
    creates = state.truth(term.argument(first + 2, "create_graph"))
    flag = term.argument(first + 1, "retain_graph") or term.kwargs.get("retain_variables")
    retains = creates if flag is None or getattr(flag, "value", 0) is None else state.truth(flag)
    if "**" in term.kwargs or (retains > TRUE and isinstance(flag, Term)):
        retains = guards.either(retains, state.guards.doubt ^ 1)
    backward = Backward(
        term, term.guard, tensors.edges(roots), [through for _, through, _ in roots],
        tensors.recipe(loss), retains, is_query, bool(creates),
    )  # fmt: skip
    wanted_value = term.argument(1, "inputs") if is_query else term.kwargs.get("inputs")
    wanted = tensors.inputs([wanted_value])
    if wanted:
        backward.inputs = _targets(state, wanted)
    state.gradients.run(backward, tensors.weights_in(roots))
    backward.assurances = [_assurance(state, term, tensors.any_needs_grad(roots))]
    backward.assurances += [
        _assurance(state, term, _arrival(state, backward, t), g) for g, _, t in wanted
    ]
    if not is_query:
        for guard, through, tensor in roots:
            if guards.implies(through.guard, guards.both(term.guard, guard)):
                _prove_graph(state, tensor)
        return None
    result = Tensor(hash((backward.recipe, tensors.recipe(wanted_value))), is_sequence=True)
    seeds = tensors.inputs([term.argument(2, "grad_outputs")], creates)
    linked = [(guards.both(guard, creates), through, t) for guard, through, t in roots]
    if is_straight(guards, backward):
        linked = tensors.doubted(linked)
    result.sources = tensors.link(term, [*linked, *seeds], saves=TRUE)
    return result


def _prove_graph(state: State, loss: Tensor) -> None:
    """What has gone backward is a tensor with a graph, whatever made it."""
    if loss.sources and not state.guards.plausible(state.tensors.needs_grad(loss)):
        guard, node = loss.sources[0]
        if not node.is_foreign and (likely := state.guards.suspected(guard)):
            loss.sources = [(state.guards.either(guard, likely), node), *loss.sources[1:]]


def _targets(state: State, wanted: list[Input]) -> set[Node | Weight] | None:
    targets: set[Node | Weight] = {weight for _, weight in state.tensors.weights_in(wanted)}
    edges: list[Edge] = state.tensors.edges(wanted)
    targets.update(edge.node for edge in edges)
    is_unknown = any(
        not tensor.weights and not tensor.is_tensor and all(n.is_foreign for _, n in tensor.sources)
        for _, _, tensor in wanted
    )
    return None if is_unknown else targets


def _arrival(state: State, backward: Backward, tensor: Tensor) -> int:
    """The guard under which a gradient arrives at this input."""
    guards, arrives = state.guards, FALSE
    for guard, weight in tensor.weights:
        arrives = guards.either(arrives, guards.both(guard, backward.weights.get(weight, FALSE)))
    for guard, node in tensor.sources:
        if node in backward.paths:
            arrives = guards.either(arrives, guard)
    return arrives


def _assurance(state: State, term: Term, holds: int, when: int = TRUE) -> tuple[bool, bool, bool]:
    """Whether something that the call needs is there possibly, plausibly, and always."""
    guards = state.guards
    live = guards.both(term.guard, when)
    met, unmet = guards.both(live, holds), guards.without(live, holds)
    return bool(met), bool(guards.plausible(met)), not guards.plausible(unmet)
