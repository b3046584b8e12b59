"""Replays changes to what already exists: in-place operations, hooks and copies."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

from gradfix._autograd.graph import Refused, Tensor, Weights, Write
from gradfix._autograd.replay import freezing, refusals, training
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._autograd.walks import upstream
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import YES, Const, Term, Value, terms_in
from gradfix._torch import modules, operations, roles
from gradfix._torch.events import (
    Copy,
    Reparametrized,
)
from gradfix._torch.probed import RESULT, Form, Operation

_CLIPPING = ("clamp", "clip", "clampmin", "clampmax", "nantonum")
_SAVING_RESULT_IN_PLACE = ("leakyrelu", "elu", "selu", "celu", "rrelu")


def note_leaf(state: State, term: Term, tensor: Tensor, maker: str) -> None:
    default = YES if maker == "Parameter" else None
    wraps = maker in ("Parameter", "Variable")
    flag = term.kwargs.get("requires_grad") or (term.argument(1) if wraps else None) or default
    if enabled := state.truth(flag):
        tensor.weights = [(TRUE, state.tensors.new_leaf(term, enabled))]
        tensor.is_inert = False


def _record_write(state: State, term: Term, guard: int, tensor: Tensor) -> None:
    guards = state.guards
    weights = [*tensor.weights, *tensor.alias_of]
    step = state.gradients.last_reader(weights) if weights else None
    if step is not None and not step.updates:
        state.gradients.count_as_update(step)
    if not tensor.hides_writes:
        if step is None or any(weight.has_gradient for _, weight in weights):
            tensor.writes.append(Write(term, guard, step))
            if tensor.base is not None and tensor.base.writes is not tensor.writes:
                tensor.base.writes.append(Write(term, guards.both(guard, guards.doubt), step))
        for held, weight in weights:
            # An update by hand needs a gradient, and is mostly written to skip a missing one.
            happens = guards.both(held, weight.has_gradient) if step else held
            weight.writes.append(Write(term, guards.both(guard, happens), step))


def in_place(
    state: State,
    term: Term,
    name: str,
    operation: Operation | None,
    target: Value | None,
    others: list[Input],
) -> Tensor:
    guards, tensors = state.guards, state.tensors
    key, targets = operations.normalised(name), state.tensors.inputs([target])
    for guard, through, tensor in targets:
        happens = guards.both(term.guard, guard)
        if tensor.gradient_of and key in ("zero", "fill"):
            state.gradients.clear(term, happens, tensor.gradient_of, to_none=False)
            continue
        if key not in _CLIPPING:
            training.note_edit(state, term, term.guard, [(guard, through, tensor)])
        refusals.write(state, term, (guard, through, tensor), others)
        is_overwrite = key in operations.OVERWRITES
        inputs = others if is_overwrite and key != "setitem" else [(TRUE, through, tensor), *others]
        forms = () if is_overwrite or operation is None else operation.forms.values()
        is_unknown = operation is None and not is_overwrite
        saves = (
            TRUE
            if forms and all(form.keeps for form in forms)
            else guards.doubt
            if is_unknown
            else FALSE
        )
        result = tensors.operate(term, key, inputs, saves)
        _record_write(state, term, happens, tensor)
        for _, node in result.sources:
            # In place, an activation has only its result left to save.
            is_activation = not others and key in _SAVING_RESULT_IN_PLACE
            is_saved = is_activation or (forms and all(RESULT in form.saves for form in forms))
            node.saved = [(TRUE, tensor.writes)] if is_saved else []
            if key == "setitem":
                masks = [entry for entry in tensors.inputs(term.args[1:]) if entry[2].is_tensor]
                node.saved = tensors.histories(masks, TRUE)
            elif key in ("mul", "div", "truediv") or _saves_second(forms, others):
                node.saved = tensors.histories(others, tensors.needs_grad(tensor))
        if result.sources and not tensor.hides_writes and not tensor.weights:
            # A tensor that exists only under this guard changes outright.
            changed = TRUE if guards.implies(through.guard, happens) else happens
            changed = guards.both(changed, term.mode)
            kept = [(guards.without(g, changed), node) for g, node in tensor.sources]
            made = [(guards.both(g, changed), node) for g, node in result.sources]
            tensor.sources = [source for source in (*made, *kept) if source[0]]
            base = tensor.base
            while base is not None:  # a write through a view ties the whole tensor to the graph
                base.sources, base = [*made, *base.sources], base.base
        tensor.recipe = (
            hash((key, *(tensors.recipe(value) for value in term.args)))
            if (is_overwrite)
            else result.recipe
        )
        base = tensor.base
        while base is not None:
            base.recipe, base = hash((base.recipe, tensor.recipe)), base.base
    if len(targets) == 1:
        return targets[0][2]
    return tensors.operate(term, "", targets)


def _saves_second(forms: Collection[Form], others: list[Input]) -> bool:
    return len(others) == 1 and bool(forms) and all("0" in f.saves.get("1", ()) for f in forms)


def update(state: State, term: Term) -> Tensor | None:
    """`x += y` and its like; None unless `x` is a tensor, and so changes in place."""
    tensors = state.tensors
    targets, others = tensors.inputs([term.receiver]), tensors.inputs(term.args)
    if any(tensor.optimizer for _, _, tensor in targets):
        training.expose(state, tensors.weights_in(others), others)
    if not isinstance(term.receiver, Term) or not targets or not targets[0][2].is_tensor:
        return None
    return in_place(state, term, term.name, operations.operator(term.name), term.receiver, others)


def set_item(state: State, term: Term) -> None:
    targets, given = state.tensors.inputs([term.receiver]), state.tensors.inputs(term.args[:1])
    if any(tensor.optimizer for _, _, tensor in targets):
        training.expose(state, state.tensors.weights_in(given), given)
    elif targets and all(tensor.is_tensor for _, _, tensor in targets):
        in_place(state, term, "setitem", None, term.receiver, given)
    else:
        state.tensors.escape(term, given)


def set_attribute(state: State, term: Term) -> None:
    tensors = state.tensors
    own, given = tensors.inputs([term.receiver]), tensors.inputs(term.args)
    if term.name == "requires_grad":
        if not tensors.network_weights(term.receiver) or tensors.weights_in(own):
            freezing.set_requires_grad(state, term, own, state.truth(term.args[0]))
    elif term.name == "grad":
        is_none = isinstance(term.args[0], Const)
        state.gradients.clear(term, term.guard, tensors.weights_in(own), to_none=is_none)
        for _, weight in () if is_none else tensors.weights_in(own):
            weight.has_gradient = state.guards.either(weight.has_gradient, term.guard)
    elif term.name == "data":
        training.note_edit(state, term, term.guard, own)
        for _, _, tensor in own:
            hidden = Tensor(0, alias_of=tensor.weights, hides_writes=True)
            _record_write(state, term, term.guard, hidden)
    else:
        tensors.escape(term, given)
        is_weight = term.name.startswith(("weight", "bias"))
        if computed := [
            e for e in given if (e[2].sources if is_weight else tensors.seen_sources(e[2]))
        ]:
            for _, weight in tensors.network_weights(term.receiver):
                tensors.implants[weight.term] = tensors.doubted(computed)
        if shared := tensors.weights_in(given):
            _tie(state, term, shared)
        elif _is_implant(state, term, given):
            training.expose(state, tensors.network_weights(term.receiver), [])


def _is_implant(state: State, term: Term, given: list[Input]) -> bool:
    """Whether a module, or a weight that others train, is put in a network that is not seen."""
    if modules.is_module(term.args[0]) or any(t in state.roles.networks for _, t, _ in given):
        return True
    if not term.name.startswith(("weight", "bias")):
        return False
    behind = upstream(state.guards, (edge[:2] for edge in state.tensors.edges(given)))
    held = state.tensors.network_weights(term.receiver) if behind else ()
    own = {owner for _, weight in held for owner in weight.owners}
    return any(not own.issuperset(w.owners) for node in behind for _, w in node.weights)


def _tie(state: State, term: Term, shared: Weights) -> None:
    """A network takes a parameter from elsewhere, which then trains with either."""
    ownership = state.ownership
    tied = [(state.guards.both(term.guard, guard), weight) for guard, weight in shared]
    for _, weight in state.tensors.network_weights(term.receiver):
        if weight.part not in (term.name, ""):
            continue
        ownership.ties[weight] = [*ownership.ties.get(weight, ()), *tied]


def special_method(state: State, term: Term) -> Tensor | None:
    tensors = state.tensors
    own, networks = tensors.inputs([term.receiver]), tensors.network_weights(term.receiver)
    if term.name == "requires_grad_":
        enabled = state.truth(term.argument(0, "requires_grad") or term.kwargs.get("mode") or YES)
        if networks and not tensors.weights_in(own):
            freezing.switch(state, networks, term.guard, enabled)
        else:
            freezing.set_requires_grad(state, term, own, enabled)
    elif term.name in ("load_state_dict", "update_parameters"):
        writes = state.guards.without(term.guard, state.truth(term.argument(2, "assign")))
        if "**" in term.kwargs:
            writes = state.guards.both(writes, state.guards.doubt)
        for held, weight in networks:
            weight.writes.append(Write(term, state.guards.both(writes, held)))
    elif term.name == "detach_":
        for guard, _, tensor in own:
            happens = state.guards.both(term.guard, guard)
            freezing.switch(state, tensor.weights, happens, FALSE)
            left = [(state.guards.without(g, happens), node) for g, node in tensor.sources]
            tensor.sources = [source for source in left if source[0]]
        return own[0][2] if len(own) == 1 else None
    else:
        state.backward_hooked.add(getattr(term.receiver, "receiver", None))
        for edge in tensors.edges(own):
            edge.node.is_watched = edge.node.is_custom = True
        for _, weight in (*networks, *tensors.weights_in(own)):
            weight.is_watched = True
    return None


def reparametrized(state: State, term: Term, _: Reparametrized) -> None:
    for module in (*roles.shadows(term.receiver), *terms_in(term.receiver)):
        state.reparametrized[module.origin] = term


def copied(state: State, term: Term, _: Copy) -> Tensor:
    original = state.tensors.of.get(term.args[0]) if isinstance(term.args[0], Term) else None
    result = Tensor(state.numbered(state.tensors.recipe(term.args[0])))
    if original is not None and original.is_tensor:
        refusals.needs_no_graph(state, Refused.COPY, term, state.tensors.inputs(term.args), TRUE)
    own, source = state.ownership.own, roles.origins(term.args[0])[0]
    if term in own and source in own:
        for twin in own[term]:
            like = (
                w.enabled for w in own[source] if "" in (w.part, twin.part) or w.part == twin.part
            )
            twin.enabled = reduce(state.guards.either, like, FALSE)
    elif original is not None:
        result.is_tensor, result.is_inert = original.is_tensor, original.is_inert
        result.weights = [(g, state.tensors.new_leaf(term, w.enabled)) for g, w in original.weights]
    return result
