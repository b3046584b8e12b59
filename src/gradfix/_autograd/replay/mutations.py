"""Replays changes to what already exists: in-place operations, freezing, hooks and copies."""

from __future__ import annotations

from gradfix._autograd.graph import Tensor, Weights, Write
from gradfix._autograd.replay import training
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._autograd.walks import upstream
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import YES, Const, Term, Value
from gradfix._torch import modules, operations, roles
from gradfix._torch.events import (
    Checkpointed,
    Copy,
    Reparametrized,
    Toggled,
    Wrapped,
)
from gradfix._torch.operations import Effect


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
        for held, weight in weights:
            # An update by hand needs a gradient, and is mostly written to skip a missing one.
            happens = guards.both(held, weight.has_gradient) if step else held
            weight.writes.append(Write(term, guards.both(guard, happens), step))


def in_place(
    state: State, term: Term, name: str, target: Value | None, others: list[Input]
) -> Tensor:
    guards, tensors = state.guards, state.tensors
    key, targets = operations.normalised(name), state.tensors.inputs([target])
    for guard, through, tensor in targets:
        happens = guards.both(term.guard, guard)
        if tensor.gradient_of and key in ("zero", "fill"):
            state.gradients.clear(term, happens, tensor.gradient_of, to_none=False)
            continue
        is_overwrite = key in operations.OVERWRITES
        inputs = others if is_overwrite and key != "setitem" else [(TRUE, through, tensor), *others]
        effect = operations.effect_of(key) or Effect.UNSURE
        if effect not in (Effect.PLAIN, Effect.SAVES_OUTPUT, Effect.UNSURE):
            effect = Effect.PLAIN if is_overwrite else Effect.SAVES_OTHER
        result = tensors.operate(term, key, effect, inputs)
        _record_write(state, term, happens, tensor)
        for _, node in result.sources:
            node.saved = [(TRUE, tensor.writes)] if effect is Effect.SAVES_OUTPUT else ()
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
    if len(targets) == 1:
        return targets[0][2]
    return tensors.operate(term, "", Effect.PLAIN, targets)


def update(state: State, term: Term) -> Tensor:
    tensors = state.tensors
    targets, others = tensors.inputs([term.receiver]), tensors.inputs(term.args)
    if any(tensor.optimizer for _, _, tensor in targets):
        training.expose(state, tensors.weights_in(others), others)
    if isinstance(term.receiver, Term) and targets and targets[0][2].is_tensor:
        return in_place(state, term, term.name, term.receiver, others)
    effect = operations.effect_of(term.name) or Effect.UNSURE
    result = tensors.operate(term, term.name, effect, [*targets, *others])
    result.is_inert = all(tensor.is_inert for _, _, tensor in (*targets, *others))
    result.is_number = all(t.is_number or t.is_inert for _, _, t in (*targets, *others))
    return result


def set_item(state: State, term: Term) -> None:
    targets, given = state.tensors.inputs([term.receiver]), state.tensors.inputs(term.args[:1])
    if any(tensor.optimizer for _, _, tensor in targets):
        training.expose(state, state.tensors.weights_in(given), given)
    elif targets and all(tensor.is_tensor for _, _, tensor in targets):
        in_place(state, term, "setitem", term.receiver, given)
    else:
        state.tensors.escape(term, given)


def set_attribute(state: State, term: Term) -> None:
    tensors = state.tensors
    own, given = tensors.inputs([term.receiver]), tensors.inputs(term.args)
    if term.name == "requires_grad":
        if not tensors.network_weights(term.receiver) or tensors.weights_in(own):
            _set_requires_grad(state, term, own, state.truth(term.args[0]))
    elif term.name == "grad":
        is_none = isinstance(term.args[0], Const)
        state.gradients.clear(term, term.guard, tensors.weights_in(own), to_none=is_none)
        for _, weight in () if is_none else tensors.weights_in(own):
            weight.has_gradient = state.guards.either(weight.has_gradient, term.guard)
    elif term.name == "data":
        for _, _, tensor in own:
            hidden = Tensor(0, alias_of=tensor.weights, hides_writes=True)
            _record_write(state, term, term.guard, hidden)
    else:
        tensors.escape(term, given)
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
        ownership.ties[weight] = [*ownership.ties.get(weight, ()), *tied]


def _switch(state: State, weights: Weights, guard: int, enabled: int) -> None:
    guards = state.guards
    for held, weight in weights:
        when = guards.both(guard, held)
        when = TRUE if guards.implies(weight.term.guard, when) else when
        weight.enabled = guards.select(when, enabled, weight.enabled)


def _set_requires_grad(state: State, term: Term, inputs: list[Input], enabled: int) -> None:
    guards = state.guards
    for guard, through, tensor in inputs:
        happens = guards.both(term.guard, guard)
        if tensor.weights:
            _switch(state, tensor.weights, happens, enabled)
        elif enabled:
            # Whoever asks this of an input takes it for a leaf.
            tensor.sources = [(g, node) for g, node in tensor.sources if not node.is_foreign]
            when = TRUE if guards.implies(through.guard, happens) else happens
            if is_leaf := guards.without(when, state.tensors.needs_grad(tensor)):
                tensor.weights = [(is_leaf, state.tensors.new_leaf(term, enabled))]
            tensor.is_inert, tensor.is_tensor = False, True


def freeze_by_helper(state: State, term: Term, name: str, weights: Weights) -> None:
    """An unseen helper such as `set_requires_grad(net, False)` or `freeze(net)`."""
    flags = [v for v in (*term.args, *term.kwargs.values()) if isinstance(v, Const)]
    enabled = state.truth(flags[0]) if flags else int("unfreeze" in name.lower())
    if not flags and "freeze" not in name.lower():
        enabled = state.guards.variable()
    _switch(state, weights, term.guard, enabled)


def special_method(state: State, term: Term) -> Tensor | None:
    tensors = state.tensors
    own, networks = tensors.inputs([term.receiver]), tensors.network_weights(term.receiver)
    if term.name == "requires_grad_":
        enabled = state.truth(term.argument(0, "requires_grad") or term.kwargs.get("mode") or YES)
        if networks and not tensors.weights_in(own):
            _switch(state, networks, term.guard, enabled)
        else:
            _set_requires_grad(state, term, own, enabled)
    elif term.name == "load_state_dict":
        for held, weight in networks:
            weight.writes.append(Write(term, state.guards.both(term.guard, held)))
    elif term.name == "detach_":
        for guard, _, tensor in own:
            happens = state.guards.both(term.guard, guard)
            _switch(state, tensor.weights, happens, FALSE)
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


def wrapped(state: State, term: Term, event: Wrapped) -> None:
    state.fuses_outputs |= event.by in ("torch.compile", "torch.jit.script")


def checkpointed(state: State, term: Term, _: Checkpointed) -> Tensor:
    tensors, state.fuses_outputs = state.tensors, True
    tied = tensors.any_needs_grad(tensors.inputs(term.args))
    result = tensors.operate(term, "", Effect.SAVES_OTHER, tensors.inputs([term.receiver], tied))
    result.recipe = tensors.recipe(term.receiver)
    return result


def reparametrized(state: State, term: Term, _: Reparametrized) -> None:
    for module in roles.shadows(term.receiver):
        state.reparametrized[module] = term


def copied(state: State, term: Term, _: Copy) -> Tensor:
    original = state.tensors.of.get(term.args[0]) if isinstance(term.args[0], Term) else None
    result = Tensor(state.numbered(state.tensors.recipe(term.args[0])))
    twin, source = state.ownership.weights.get(term), roles.origins(term.args[0])[0]
    if twin is not None and source in state.ownership.weights:
        twin.enabled = state.ownership.weights[source].enabled
    elif original is not None:
        result.is_tensor, result.is_inert = original.is_tensor, original.is_inert
        result.weights = [(g, state.tensors.new_leaf(term, w.enabled)) for g, w in original.weights]
    return result


def toggled(state: State, term: Term, event: Toggled) -> None:
    if not event.is_on:
        for weight, enabled in state.toggled.items():
            _switch(state, [(TRUE, weight)], term.guard, enabled)
        return
    chosen = {w for _, o in state.optimizers(term.args[0], TRUE) for w in o.weights}
    for _, listed, _ in state.tensors.inputs(term.args[1:]):
        for _, optimizer in state.optimizers(listed, TRUE):
            for weight in optimizer.weights:
                if weight not in chosen:
                    state.toggled.setdefault(weight, weight.enabled)
                    _switch(state, [(TRUE, weight)], term.guard, FALSE)
