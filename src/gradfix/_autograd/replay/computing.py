"""Replays torch's operators and layers, as they were probed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from gradfix._autograd.graph import Node, Tensor, Weights, Write
from gradfix._autograd.replay import attributes, mutations
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input, Saved, share_memory
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import NO, YES, Const, Kind, Term, Value
from gradfix._torch import operations, terms
from gradfix._torch.events import Idle
from gradfix._torch.operations import Effect
from gradfix._torch.probed import RESULT, Form, Operation

Slots = dict[str, list[Input]]
_POSITIONS = [str(position) for position in range(64)]


def _slots(state: State, values: Sequence[Value | None], term: Term, names: Sequence[str]) -> Slots:
    inputs = state.tensors.inputs
    slots = {
        slot: found for slot, v in zip(_POSITIONS, values, strict=False) if (found := inputs((v,)))
    }
    for keyword, value in term.kwargs.items():
        if keyword != "out" and (found := inputs((value,))):
            slots[_POSITIONS[names.index(keyword)] if keyword in names else keyword] = found
    return slots


def _may_be_tensor(inputs: Sequence[Input]) -> bool:
    """By more than that nothing says otherwise."""
    return any(
        t.is_tensor or t.weights or (t.sources and not t.sources[0][1].is_foreign)
        for _, _, t in inputs
    )


def _form(term: Term, operation: Operation, slots: Slots) -> Form:
    forms = operation.forms
    if len(forms) == 1:
        return next(iter(forms.values()))
    kind = "tuple" if terms.gives_tuple(term, operation) else "tensor"
    usual, of_two = forms.get(kind), forms.get(f"{kind} of two")
    if of_two and (usual is None or _may_be_tensor(slots.get("1", ()))):
        return of_two
    is_by_dimension = (
        kind == "tensor" and "1" in slots and "tuple" in forms and forms["tuple"].fields
    )
    if is_by_dimension and all(tensor.is_inert for _, _, tensor in slots["1"]):
        return forms["tuple"]
    return usual or next(iter(forms.values()))


def function(state: State, term: Term, operation: Operation) -> Tensor:
    """A function of torch's, or a tensor's method."""
    values = (term.receiver, *term.args) if term.kind is Kind.METHOD else term.args
    slots = _slots(state, values, term, operation.parameters)
    name = operations.normalised(operation.name)
    effect = terms.effect_of(term) or Effect.COMPUTES
    if name == "typeas" and any(tensor.is_integer for _, _, tensor in slots.get("1", ())):
        effect = Effect.FRESH
    if effect is not Effect.COMPUTES:
        return _without_graph(state, term, operation, effect, slots)

    def option(keyword: str) -> Value | None:
        at = operation.parameters.index(keyword) if keyword in operation.parameters else len(values)
        return values[at] if at < len(values) else term.kwargs.get(keyword)

    if isinstance(target := term.kwargs.get("out"), Term):
        return mutations.in_place(state, term, name, operation, target, _flat(slots))
    is_training = state.truth(option("training") or YES) if "dropout" in name else TRUE
    if is_training != TRUE or _drops_nothing(name, option("p")):
        return _perhaps_idle(state, term, name, slots.get("0", []))
    if values and _is_on(option("inplace")):
        return mutations.in_place(state, term, name, operation, values[0], [])
    result = _computed(state, term, name, operation, slots, {})
    if name == "clone" and values:
        result.recipe = state.tensors.recipe(values[0])
    return result


def operator(state: State, term: Term) -> Tensor:
    values: list[Value | None] = (
        [term.receiver, *term.args] if term.kind is Kind.UPDATE else [*term.args]
    )
    slots, operation = _slots(state, values, term, ()), operations.operator(term.name)
    inputs, effect = _flat(slots), operations.effect_of(operation)
    is_text = isinstance(values[0], Const) and isinstance(values[0].value, str) if values else True
    if operation is None or effect is not Effect.COMPUTES or is_text:
        is_mask = effect is Effect.FRESH and any(tensor.is_tensor for _, _, tensor in inputs)
        is_inert = is_text or effect is Effect.NUMBER or all(t.is_inert for _, _, t in inputs)
        recipe = state.tensors.recipe_of(term, term.name)
        return Tensor(recipe, is_tensor=is_mask, is_inert=is_inert, is_integer=is_mask)
    if all(tensor.is_inert for _, _, tensor in inputs):
        return Tensor(state.tensors.recipe_of(term, term.name), is_inert=True, is_number=True)
    if "1" in slots and term.name != "matmul" and not _may_be_tensor(slots.get("0", ())):
        slots = {"0": slots["1"], "1": slots.get("0", [])}
        operation = (
            operations.named(operations.REFLECTED.get(term.name, operation.name)) or operation
        )
    result = _computed(state, term, term.name, operation, slots, {})
    result.is_number = all(tensor.is_number or tensor.is_inert for _, _, tensor in inputs)
    return result


def layer(state: State, term: Term, made: Term, operation: Operation) -> Tensor:
    slots, name = _slots(state, term.args, term, operation.parameters), terms.layer_name(made)
    name = operations.normalised(name)
    if operation.is_idle_in_eval and _drops_nothing("dropout", terms.option_of(made, "p")):
        return _perhaps_idle(state, term, name, slots.get("0", []))
    if term.args and "inplace" in operation.options and _is_on(terms.option_of(made, "inplace")):
        return mutations.in_place(state, term, name, operation, term.args[0], [])
    if getattr(terms.option_of(made, "padding_mode"), "value", "") == "circular":  # it saves a copy
        slots["0"] = [(g, by, replace(t, writes=[], base=None)) for g, by, t in slots.get("0", ())]
    if state.may_be_hooked(made):
        slots = {slot: state.tensors.doubted(inputs) for slot, inputs in slots.items()}
    weights: dict[str, Weights] = {}
    if made in state.ownership.own:
        own = terms.weights_of(made)
        for guard, weight in state.ownership.run_by(made):
            for part in [weight.part] if weight.part and weight.term is made else own:
                weights[part] = [*weights.get(part, ()), (guard, weight)]
        note_unrecorded(state, term, state.ownership.run_by(made))
        if _is_on(terms.option_of(made, "max_norm")):  # an embedding then rescales its own rows
            for guard, weight in state.ownership.run_by(made):
                weight.writes.append(Write(term, state.guards.both(term.guard, guard)))
    result = _computed(state, term, "" if weights else name, operation, slots, weights)
    result.is_tensor = not result.is_sequence
    return result


def idle(state: State, term: Term, event: Idle) -> Tensor:
    result = _perhaps_idle(state, term, "dropout", state.tensors.inputs(term.args))
    result.is_tensor = True
    return result


def note_unrecorded(state: State, term: Term, weights: Weights) -> None:
    if not term.mode:
        state.cuts[term] = TRUE
        state.unrecorded[term] = {weight for _, weight in weights}


def _flat(slots: Slots) -> list[Input]:
    return [entry for inputs in slots.values() for entry in inputs]


def _is_on(flag: Value | None) -> bool:
    return bool(getattr(flag or NO, "value", False))


def _drops_nothing(name: str, share: Value | None) -> bool:
    return "dropout" in name and isinstance(share, Const) and not share.value


def _perhaps_idle(state: State, term: Term, name: str, inputs: list[Input]) -> Tensor:
    result = state.tensors.operate(term, name, inputs, state.guards.doubt)
    result.base = inputs[0][2] if inputs else None
    return result


def _without_graph(
    state: State, term: Term, operation: Operation, effect: Effect, slots: Slots
) -> Tensor:
    tensors, name = state.tensors, operations.normalised(operation.name)
    if effect is Effect.DETACH:
        return attributes.detached(
            state, term, slots.get("0") or _flat(slots)[:1], hides_writes=name == "numpy"
        )
    if effect is Effect.COPY:
        attributes.note_cut(state, term, _flat(slots))
        recipe = tensors.recipe(term.receiver if name == "item" else term.argument(0, "data"))
        is_number = name in ("item", "tolist")
        return Tensor(recipe, is_number=is_number, is_tensor=not is_number)
    recipe = tensors.recipe_of(term, name)
    if effect is Effect.NUMBER:
        return Tensor(recipe, is_inert=True)
    if name in ("fulllike", "zeroslike"):  # as `fill_` and `zero_` would leave it
        recipe = hash(
            ("fill" if name == "fulllike" else "zero", *map(tensors.recipe, term.args[1:]))
        )
    is_sequence = terms.gives_tuple(term, operation)
    is_tensor = term.kind is Kind.CALL or any(t.is_tensor for _, _, t in _flat(slots))
    is_integer = terms.casts_to_integer(term) or all(f.integer for f in operation.forms.values())
    return Tensor(
        recipe,
        is_tensor=is_tensor and not is_sequence,
        is_sequence=is_sequence,
        is_integer=is_integer,
    )


def _computed(
    state: State,
    term: Term,
    name: str,
    operation: Operation,
    slots: Slots,
    weights: Mapping[str, Weights],
) -> Tensor:
    tensors, form = state.tensors, _form(term, operation, slots)
    inputs = [entry for slot, given in slots.items() if slot not in form.ignores for entry in given]
    if not term.mode and term.kind is not Kind.OPERATOR and not weights:
        attributes.note_cut(state, term, inputs)
    held = list(dict.fromkeys(entry for listed in weights.values() for entry in listed))
    result = Tensor(tensors.recipe_of(term, name), tensors.link(term, inputs, held))
    result.is_tensor = term.kind is Kind.CALL or any(tensor.is_tensor for _, _, tensor in inputs)
    if form is operation.forms.get("tuple") or form is operation.forms.get("tuple of two"):
        result.form, result.is_sequence, result.is_tensor = form, True, False
    if form.view != "never" and (first := slots.get("0")):
        result.base = first[0][2]
        if form.view == "always":
            share_memory(result, first[0][2])
    for _, node in result.sources:
        if form.keeps or form.may_keep:
            _save(state, node, operation, form, slots, weights, result)
    return result


def _save(
    state: State,
    node: Node,
    operation: Operation,
    form: Form,
    slots: Slots,
    weights: Mapping[str, Weights],
    result: Tensor,
) -> None:
    guards, tensors = state.guards, state.tensors
    needs = {slot: tensors.any_needs_grad(given) for slot, given in slots.items()}
    for part, listed in weights.items():
        needs[part] = FALSE
        for guard, weight in listed:
            needs[part] = guards.either(needs[part], guards.both(guard, weight.enabled))
    needing = {slot: guard for slot, guard in needs.items() if guard}

    def when(asking: Sequence[str]) -> int:
        if all(slot in asking for slot in needing):
            return TRUE  # the node exists only if one of them needs a gradient
        guard = FALSE
        for slot in asking:
            guard = guards.either(guard, needing.get(slot, FALSE))
        return guard

    def histories(slot: str, guard: int) -> Saved:
        if slot == RESULT:
            return [(guard, result.writes)]
        held = [(guards.both(guard, own), weight.writes) for own, weight in weights.get(slot, ())]
        return held or tensors.histories(slots.get(slot, ()), guard)

    node.saves = guards.either(when(form.keeps), guards.doubt)
    saves = dict(form.saves)
    if "1" in slots and (of_two := operation.forms.get("tensor of two")) and "1" in of_two.saves:
        saves.setdefault("1", of_two.saves["1"])  # whatever is written in place is a tensor
    saved = [entry for slot, asking in saves.items() for entry in histories(slot, when(asking))]
    saved += [entry for slot in form.may_save for entry in histories(slot, guards.doubt)]
    node.saved = [entry for entry in saved if entry[0]]
    if operation.is_cast:
        node.hides = guards.either(node.hides, tensors.surroundings.casts)
