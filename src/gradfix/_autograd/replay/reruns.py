"""Replays a forward pass from its plan: see `shortcuts`."""

from __future__ import annotations

from functools import cache

from gradfix._autograd.graph import Node, Tensor, Weight
from gradfix._autograd.replay import unseen
from gradfix._autograd.replay.state import State
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import Seq, Term, terms_in
from gradfix._torch import roles
from gradfix._torch.events import (
    Output,
    Planned,
    Rerun,
)
from gradfix._torch.plans import Part, Plan
from gradfix._torch.probed import RESULT, Operation
from gradfix._torch.terms import layer_of, operation_of


def _recipe(state: State, network: Term | None, slots: list[int], index: int) -> int:
    return hash((state.tensors.recipe(network), index, *slots))


def planned(state: State, term: Term, event: Planned) -> None:
    """Give the outputs of the pass that made a plan the recipes that its reruns will have."""
    given, outputs = term.args
    assert isinstance(given, Seq) and isinstance(outputs, Seq) and isinstance(term.receiver, Term)
    slots = [state.tensors.recipe(slot) for _, slot in given.entries]
    for index, (_, output) in enumerate(outputs.entries):
        for option in terms_in(output):
            state.tensors.of[option].recipe = _recipe(state, term.receiver, slots, index)


def needs_full_walk(state: State, plan: Plan) -> bool:
    """One node may stand for a network only if all of it trains together, and is made anew."""
    weights = {w for part in plan.parts.values() for g, w, _ in _layers(state, part) if g == TRUE}
    passes = state.gradients.backwards
    if all(b.is_query for b in passes) and not any(weights & b.weights.keys() for b in passes):
        return False
    plausible = state.guards.plausible
    trainable = {weight for weight in weights if plausible(weight.enabled)}
    owners = {
        (frozenset(o for o in w.owners if plausible(o.weights[w])), w.is_watched) for w in trainable
    }
    outside = state.tensors.inputs(term for part in plan.parts.values() for term in part.outside)
    is_split = any(
        b.inputs and b.inputs & weights and weights - b.inputs for b in state.gradients.backwards
    )
    return (
        len(owners) > 1
        or is_split
        or plan in state.partly_frozen
        or any(plausible(e.guard) for e in state.tensors.edges(outside))
    )


def rerun(state: State, term: Term, event: Rerun) -> None:
    plan = event.plan
    made: dict[int, list[tuple[int, Node]]] = {}
    weights = [w for part in plan.parts.values() for g, w, _ in _layers(state, part) if g == TRUE]
    if term.mode and len({bool(state.guards.plausible(weight.enabled)) for weight in weights}) > 1:
        state.partly_frozen.add(plan)
    for users in sorted(
        {*plan.parts, *(1 << i for i in range(len(plan.outputs)))}, key=int.bit_count, reverse=True
    ):
        shared = [s for other, sources in made.items() if other & users == users for s in sources]
        made[users] = _run_part(state, term, plan.parts.get(users) or Part(), shared)
    unknown = [inner for inner in plan.unknown if inner in state.guesses.relied_on]
    for inner in unknown:
        state.guesses.rely_again(inner, term)
    if unknown and not state.guesses.are_allowed:
        sources = unseen.anything(
            state, term, state.tensors.inputs(term.args), [(TRUE, w) for w in weights]
        ).sources
        made = {users: list(sources) for users in made}
    state.reruns[term] = made
    if not term.mode:
        state.cuts[term] = TRUE
        state.unrecorded[term] = {
            w for part in plan.parts.values() for _, w, _ in _layers(state, part)
        }


def _layers(state: State, part: Part) -> list[tuple[int, Weight, bool]]:
    """Each weight, and whether its layer follows another."""
    if id(part) not in state.layers_by_part:
        found: dict[Weight, tuple[int, Weight, bool]] = {}
        own = state.ownership.own
        for layer, (is_sure, is_deep) in part.layers.items():
            for owner in roles.origins(layer):
                for guard, weight in state.ownership.run_by(owner) if owner in own else ():
                    if is_sure or weight not in found:
                        found[weight] = guard if is_sure else state.guards.doubt, weight, is_deep
        state.layers_by_part[id(part)] = list(found.values())
    return state.layers_by_part[id(part)]


@cache
def _reasons_to_save(layer: Operation | None, part: str) -> tuple[bool, bool]:
    """Whether a layer saves this weight for its input's gradient, and for that of a weight."""
    if layer is None:
        return True, True
    saves = next(iter(layer.forms.values())).saves
    slots = [slot for name in ([part] if part else layer.weights) for slot in saves.get(name, ())]
    return any(map(str.isdecimal, slots)), not all(map(str.isdecimal, slots))


def _run_part(
    state: State, term: Term, part: Part, shared: list[tuple[int, Node]]
) -> list[tuple[int, Node]]:
    tensors, layers = state.tensors, _layers(state, part)
    given = [(term.args[slot], is_sure) for slot, is_sure in sorted(part.slots.items())]
    inputs = [
        entry
        for value, is_sure in (*given, *part.outside.items())
        for entry in tensors.inputs([value], TRUE if is_sure else state.guards.doubt)
    ]
    inputs += [(TRUE, term, Tensor(0, shared))] if shared else []
    if any(state.may_be_hooked(weight.term) for _, weight, _ in layers):
        inputs = tensors.doubted(inputs)
    sources = tensors.link(
        term, inputs, [entry[:2] for entry in layers], TRUE if part.saves else FALSE
    )
    for _, node in sources:
        needs = tensors.any_needs_grad(inputs)
        saved, is_all_cast = [], True
        for guard, weight, is_deep in layers:
            layer = layer_of(weight.term)
            for_input, for_weights = _reasons_to_save(layer, weight.part)
            if for_input or for_weights:
                saved.append((guard if for_weights or is_deep else needs, weight.writes))
                is_all_cast &= layer is None or layer.is_cast
        for slot, saver in part.saved_slots.items():
            for guard, weight in state.ownership.parameter(saver.origin, "weight"):
                trains = state.guards.both(guard, weight.enabled)
                saved += tensors.histories(tensors.inputs([term.args[slot]]), trains)
        node.saved = saved
        if is_all_cast:
            node.hides = state.guards.either(node.hides, tensors.surroundings.casts)
    return sources


def output(state: State, term: Term, event: Output) -> Tensor:
    whole, template = term.receiver, terms_in(term.args[0])[0]
    assert isinstance(whole, Term) and isinstance(whole.receiver, Term)
    slots = [state.tensors.recipe(slot) for slot in whole.args]
    like = state.tensors.of[template]
    result = Tensor(
        _recipe(state, whole.receiver, slots, event.index),
        state.reruns[whole][1 << event.index],
        is_tensor=like.is_tensor,
        is_sequence=like.is_sequence,
        is_number=like.is_number,
        is_inert=like.is_inert,
        distribution=like.distribution,
        is_integer=like.is_integer,
        form=like.form,
    )
    last = operation_of(template)
    if last is not None and all(RESULT in form.saves for form in last.forms.values()):
        for _, node in result.sources:
            node.saved = [*node.saved, (TRUE, result.writes)]
    return result
