"""Replays calls of unseen code: by a guess if those are allowed, else as doing anything."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._autograd.graph import Replica, Tensor, Weights
from gradfix._autograd.replay import computing, exposure, freezing, optimizers, training
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp import syntax
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import NONE, Function, Kind, Seq, Term, Value, dotted_name, options_of
from gradfix._torch import roles
from gradfix._torch.events import Supposed
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import SHAPE_THE_RUN, Belief


def arguments(state: State, term: Term) -> list[Input]:
    return state.tensors.inputs((*term.args, *term.kwargs.values()) if term.kwargs else term.args)


def networks_given(state: State, term: Term) -> Weights:
    return state.tensors.network_weights(Seq.of(*term.args, *term.kwargs.values()))


def is_given_any(state: State, term: Term) -> bool:
    """Whether a graph, a weight, a network or an optimizer is among the arguments."""
    return bool(networks_given(state, term)) or any(
        tensor.weights or tensor.sources or through.origin in state.ownership.optimizers
        for _, through, tensor in arguments(state, term)
    )


def handed_on(state: State, term: Term, name: str, inputs: list[Input]) -> Tensor:
    """It may keep what it is given or give it back, but it runs no network and no backward."""
    tensors = state.tensors
    tensors.escape(term, inputs)
    training.expose(state, [*networks_given(state, term), *tensors.weights_in(inputs)], inputs)
    sources = tensors.sources(tensors.doubted(inputs))
    return Tensor(tensors.recipe_of(term, name), [*sources, *tensors.foreign(term)])


def anything(state: State, term: Term, inputs: list[Input], weights: Weights) -> Tensor:
    """It may keep its arguments or go backward through them, and may give any graph or none."""
    tensors, guards = state.tensors, state.guards
    tensors.escape(term, inputs)
    possible = [(guards.both(guard, guards.doubt), weight) for guard, weight in weights]
    sources = tensors.link(term, tensors.doubted(inputs), possible, guards.doubt)
    for _, node in sources:
        node.saved = [(guard, weight.writes) for guard, weight in possible]
    foreign = tensors.foreign(term) if term.mode else []
    return Tensor(tensors.recipe_of(term, term.name), [*sources, *foreign])


def weights_run_by(state: State, call: Term) -> Weights:
    run = [
        (state.guards.both(guard, held), weight)
        for guard, option in options_of(call.receiver or NONE)
        for owner in roles.origins(option)
        if owner in state.roles.networks
        for held, weight in state.ownership.run_by(owner)
    ]
    return run or state.tensors.network_weights(call.receiver)


def network(state: State, term: Term, member: str, run: Weights) -> Tensor:
    """A call of something that has these weights, and whose `forward` is not seen."""
    is_known = all(map(roles.only_computes, roles.origins(term.receiver)))
    cuts = bool(member) and by_name.may_cut(member)
    if not is_known and not state.suppose(Belief.CUTS if cuts else Belief.NETWORK, term):
        exposure.note(state, term)
        return anything(state, term, arguments(state, term), run)
    result = opaque(state, term, member, run)
    return _doubted(state, result) if cuts else result


def opaque(state: State, term: Term, member: str, run: Weights) -> Tensor:
    """One node for a whole network, which passes gradients to its inputs and keeps nothing."""
    tensors, inputs = state.tensors, arguments(state, term)
    run, hides = _with_thawed_parts(state, term, run), tensors.surroundings.casts
    for owner in roles.origins(term.receiver) if state.checkpointed else ():
        hides = state.guards.either(hides, state.checkpointed.get(owner, FALSE))
    computing.note_unrecorded(state, term, run)
    result = Tensor(tensors.recipe_of(term, member), tensors.link(term, inputs, run, TRUE))
    result.is_tensor = not member and all(map(roles.gives_one_tensor, roles.origins(term.receiver)))
    for _, node in result.sources:
        node.is_opaque = True
        node.saved = [(guard, weight.writes) for guard, weight in run]
        node.hides = state.guards.either(node.hides, hides)
    return result


def _with_thawed_parts(state: State, term: Term, run: Weights) -> Weights:
    """Whoever freezes a network and thaws a part of it expects that part to run."""
    guards = state.guards
    if any(guards.plausible(guards.both(guard, weight.enabled)) for guard, weight in run):
        return run
    thawed = {w for guard, w in run if guard == guards.doubt and guards.plausible(w.enabled)}
    if not thawed or not state.suppose(Belief.RUNS_PARTS, term):
        return run
    return [(TRUE if weight in thawed else guard, weight) for guard, weight in run]


def _doubted(state: State, tensor: Tensor) -> Tensor:
    doubt = state.guards.doubt
    tensor.sources = [(state.guards.both(guard, doubt), node) for guard, node in tensor.sources]
    return tensor


def call(
    state: State, term: Term, name: str, inputs: list[Input], owners: Sequence[Term]
) -> Tensor:
    """The guess is an operation on its arguments. Its owners may be networks that train unseen."""
    tensors, networks = state.tensors, networks_given(state, term)
    given = [*networks, *tensors.weights_in(inputs)]
    if by_name.may_freeze(name) and networks and state.suppose(Belief.FREEZES, term):
        freezing.freeze_by_helper(state, term, name, networks)
        return Tensor(0)
    exposure.note(state, term)
    held = exposure.weights_in_objects(state, term)
    if held and not state.suppose(Belief.LEAVES_PROGRAM, term):
        given += held
        for _, weight in held:
            state.handed_over.setdefault(weight.term, term)
    if given and not state.suppose(Belief.LEAVES_WEIGHTS, term):
        freezing.switch_perhaps(state, given, term.guard)
    training.hand_over(state, term, name, given)
    only_reads = by_name.only_reports(name) and not networks
    if not only_reads:
        training.note_edit(state, term, term.guard, inputs)
    cuts = by_name.may_cut(name) or any(map(_is_cutting_callback, term.args))
    has_graph = any(tensor.sources for _, _, tensor in inputs)
    belief = Belief.ONLY_READS if only_reads else Belief.CUTS if cuts else Belief.COMPUTES
    weights = [(TRUE, state.ownership.add_network(owner)) for owner in owners]
    if not state.suppose(belief if has_graph else Belief.NO_GRAPH, term):
        return anything(state, term, inputs, [*weights, *networks])
    # Tensors come first and settings last, so an excerpt's unbound name at the end is a setting.
    last = [*term.args[2:], *term.kwargs.values()]
    inputs = [e for e in inputs if e[1].kind is not Kind.FREE or e[1] not in last or e[2].is_tensor]
    weights = [] if by_name.only_reports(name) else weights
    sources = tensors.link(term, inputs, [*weights, *networks], state.guards.doubt)
    for _, node in sources:
        node.may_keep = not by_name.only_reports(name)
        node.is_custom = name == "apply" or by_name.reverses_gradients(name)
    result = Tensor(tensors.recipe_of(term, term.name), sources)
    return _doubted(state, result) if cuts else result


def _is_cutting_callback(value: Value) -> bool:
    """As in `tree_map(torch.detach, state)`."""
    names = syntax.mentioned_names(value.node) if isinstance(value, Function) else ()
    return any(map(by_name.may_cut, (*names, dotted_name(value))))


def is_recursion(skipped: Term) -> bool:
    """Its callers have shown what it does."""
    return any(f.function and f.function.name == skipped.name for f in skipped.frame.stack())


def skipped(state: State, term: Term) -> Tensor:
    """A call of the project's own code that a budget kept shut."""
    tensors, inputs = state.tensors, arguments(state, term)
    if term in state.roles.from_factories:
        optimizers.fill(state, term, state.ownership.optimizers[term])
        return Tensor(0, is_inert=True)
    if term.name and not is_recursion(term):
        state.suppose(Belief.LEAVES_VARIABLES, term)
    tensors.escape(term, inputs)
    training.note_edit(state, term, term.guard, inputs)
    weights = tensors.network_weights(term.receiver)
    is_network = bool(weights) and state.suppose(Belief.NETWORK, term)
    unsure = TRUE if is_network else state.guards.doubt
    inputs = [(state.guards.both(guard, unsure), through, t) for guard, through, t in inputs]
    training.hand_over(state, term, term.name, tensors.weights_in(inputs))
    used = [(state.guards.both(guard, unsure), weight) for guard, weight in weights]
    sources = tensors.link(term, inputs, used, TRUE)
    for _, node in sources:
        node.is_foreign = True
        node.saved = [(guard, weight.writes) for guard, weight in weights]
    return Tensor(tensors.recipe_of(term, term.name), sources or tensors.foreign(term))


def supposed(state: State, term: Term, event: Supposed) -> None:
    """A guess that the interpreter has acted on: without it, what is at stake is in doubt."""
    if state.suppose(event.belief, term) or event.belief in SHAPE_THE_RUN:
        return
    tensors = state.tensors
    if event.belief is Belief.CALL_ORDER:
        tensors.surroundings = tensors.surroundings._replace(unknown=term)
        return
    tensors.surroundings = tensors.surroundings._replace(casts=state.guards.variable())
    for module in term.args or (NONE,):
        weights = {weight for _, weight in tensors.network_weights(module)}
        state.replicas.append(Replica(term, weights, finds_unused=False, is_certain=False))
