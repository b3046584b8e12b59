"""Replays calls: of torch's functions, of tensor methods, of networks, and of what is unknown."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._autograd.graph import Node, Tensor, Weights
from gradfix._autograd.replay import attributes, mutations, training
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp import syntax
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import (
    Class,
    Const,
    Function,
    Kind,
    Seq,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
)
from gradfix._torch import conventions, modules, operations, roles, spellings
from gradfix._torch.operations import Effect

_KEEPING = spellings.words("put put_nowait append add submit map")
_PYTHON_NUMBERS = spellings.words("builtins.float builtins.int builtins.round")


def _arguments(state: State, term: Term) -> list[Input]:
    return state.tensors.inputs((*term.args, *term.kwargs.values()) if term.kwargs else term.args)


def call(state: State, term: Term) -> Tensor | None:
    name = spellings.canonical(dotted_name(term.receiver))
    if training.is_training_call(state, term, name):
        return training.replay(state, term, name)
    if not name:
        return _call_object(state, term, "")
    if term in state.roles.modules:
        is_weighted = term in state.roles.networks
        return Tensor(state.numbered(hash(name)) if is_weighted else hash(name))
    inputs = _arguments(state, term)
    if name in _PYTHON_NUMBERS:
        attributes.note_cut(state, term, inputs)
        return Tensor(state.tensors.recipe(term.argument(0)), is_number=True)
    if name == "copy.copy":
        return attributes.detached(state, term, inputs, hides_writes=False)
    if name.startswith("torch.nn.init."):
        return None
    if name.endswith("parametrize.cached"):
        state.unseen_sharing = (
            "forward passes inside `parametrize.cached` share their weights' graph"
        )
    if name.endswith("register_parametrization"):
        training.expose(state, state.tensors.network_weights(term.argument(0, "module")), [])
    if name.startswith("torch.nn.utils.rnn.pack"):
        state.packs_sequences = True
    is_sink = spellings.is_sink(name) and not (
        name.startswith("numpy") and isinstance(term.argument(0), Seq)
    )
    is_inert = spellings.is_inert(name) and (is_sink or not _is_given_any(state, term))
    if spellings.is_inert(name) and not is_inert:
        return _handed_on(state, term, spellings.last(name), inputs)
    if is_inert or name in ("builtins.print", "builtins.open"):
        return Tensor(state.tensors.recipe_of(term, ""), is_inert=True)
    if not name.startswith("torch.") or "pytree" in name:
        return _unknown(state, term, spellings.last(name), inputs, ())
    member = spellings.last(name)
    if member.endswith("_") and term.args:
        return mutations.in_place(state, term, member, term.args[0], inputs[1:])
    if member == "Tensor" or member.endswith("FloatTensor"):
        member = "floattensor" if isinstance(term.argument(0), Term) else "tensor"
    result = operation(state, term, member, inputs)
    result.is_distribution = name.startswith("torch.distributions") and member[:1].isupper()
    result.is_tensor = not result.is_sequence and not result.is_distribution
    result.is_tensor &= operations.effect_of(member) is not Effect.NUMBER
    mutations.note_leaf(state, term, result, member)
    return result


def _is_given_any(state: State, term: Term) -> bool:
    """Whether a graph, a weight, a network or an optimizer is among the arguments."""
    given = Seq.of(*term.args, *term.kwargs.values())
    return bool(state.tensors.network_weights(given)) or any(
        tensor.weights
        or through.origin in state.ownership.optimizers
        or any(state.guards.plausible(guard) for guard, _ in tensor.sources)
        or state.tensors.seen_sources(tensor)
        for _, through, tensor in _arguments(state, term)
    )


def _handed_on(state: State, term: Term, name: str, inputs: list[Input]) -> Tensor:
    """Python's own library computes nothing with tensors, but may keep them or give them back."""
    state.tensors.escape(term, inputs)
    doubted = [
        (state.guards.both(guard, state.guards.doubt), through, t) for guard, through, t in inputs
    ]
    networks = state.tensors.network_weights(Seq.of(*term.args, *term.kwargs.values()))
    training.expose(state, [*networks, *state.tensors.weights_in(inputs)], inputs)
    sources = [(edge.guard, edge.node) for edge in state.tensors.edges(doubted)]
    return Tensor(state.tensors.recipe_of(term, name), [*sources, *state.tensors.foreign(term)])


def operation(state: State, term: Term, name: str, inputs: list[Input]) -> Tensor:
    tensors, key = state.tensors, operations.normalised(name)
    effect = operations.effect_of(name) or Effect.UNSURE
    if effect is Effect.DETACH:
        return attributes.detached(state, term, inputs[:1], hides_writes=key == "numpy")
    if effect is Effect.COPY:
        attributes.note_cut(state, term, inputs)
        recipe = tensors.recipe(term.receiver if key == "item" else term.argument(0, "data"))
        return Tensor(recipe, is_number=key in ("item", "tolist"), is_tensor=key == "newtensor")
    if effect in (Effect.FRESH, Effect.NUMBER):
        is_number = effect is Effect.NUMBER
        is_tensor = not is_number and any(tensor.is_tensor for _, _, tensor in inputs)
        recipe = tensors.recipe_of(term, key)
        if key in ("fulllike", "zeroslike"):  # as `fill_` and `zero_` would leave it
            recipe = hash(
                ("fill" if key == "fulllike" else "zero", *map(tensors.recipe, term.args[1:]))
            )
        return Tensor(recipe, is_tensor=is_tensor, is_inert=is_number)
    if key in operations.SIZE_ONLY and term.kind is Kind.METHOD:
        inputs = tensors.inputs([term.receiver])
    if isinstance(target := term.kwargs.get("out"), Term):
        return mutations.in_place(state, term, key, target, inputs)
    if _is_in_place(term.kwargs.get("inplace")) and term.args:
        return mutations.in_place(state, term, key, term.args[0], [])
    if not term.mode:
        attributes.note_cut(state, term, inputs)
    result = tensors.operate(term, key, effect, inputs)
    is_reduction = key in ("max", "min", "median") and len(inputs) == len(term.args) + (
        term.kind is Kind.METHOD
    )
    if key in operations.SEQUENCE_MAKERS and not (is_reduction and "dim" not in term.kwargs):
        result.is_sequence, result.is_tensor = True, False
    if key == "clone":
        result.recipe = tensors.recipe(inputs[0][1]) if inputs else result.recipe
    return result


def _is_in_place(flag: Value | None) -> bool:
    return isinstance(flag, Const) and flag.value is True


def method(state: State, term: Term) -> Tensor | None:
    name, tensors = term.name, state.tensors
    if training.is_training_call(state, term, name):
        return training.replay(state, term, name)
    if name == "parameters":
        return Tensor(tensors.recipe(term.receiver), weights=tensors.network_weights(term.receiver))
    if name in ("requires_grad_", "load_state_dict", "register_hook", "retain_grad", "detach_"):
        return mutations.special_method(state, term)
    if name in ("register_backward_hook", "register_full_backward_hook"):
        return mutations.special_method(state, term)
    if name == "forward":
        return _call_object(state, term, "")
    if name in spellings.MODULE_METHODS or name in ("state_dict", "eval", "train"):
        return Tensor(0)
    if name in spellings.SELF_RETURNING and name != "apply" and not term.args[:1]:
        return None
    own, owners, known = tensors.inputs([term.receiver]), roles.origins(term.receiver), state.roles
    is_network = not (known.modules.isdisjoint(owners) and known.networks.keys().isdisjoint(owners))
    inputs = [*own, *_arguments(state, term)]
    if is_network and name not in ("to", "cuda", "cpu", "float", "half", "double", "apply"):
        return _call_object(state, term, name)
    if own and own[0][2].optimizer is not None and name in ("append", "extend", "insert", "update"):
        training.expose(state, tensors.weights_in(inputs), inputs)
    if name.startswith("register_"):
        training.expose(
            state,
            tensors.weights_in(inputs),
            inputs,
            everything=bool(state.optimizers(term.receiver, TRUE)),
        )
    if own and all(tensor.is_inert for _, _, tensor in own):
        if name in _KEEPING and _is_given_any(state, term):
            return _handed_on(state, term, name, inputs)
        return Tensor(tensors.recipe_of(term, name), is_inert=True)
    if name.endswith("_") and not name.endswith("__"):
        return mutations.in_place(state, term, name, term.receiver, inputs[len(own) :])
    is_distribution = any(tensor.is_distribution for _, _, tensor in own)
    if name in ("sample", "sample_n") and is_distribution:
        return Tensor(tensors.recipe_of(term, name), is_tensor=True)
    if name == "expand" and is_distribution:
        return own[0][2]
    if name in spellings.ARRAY_METHODS:
        return Tensor(tensors.recipe_of(term, name))
    is_tensor = any(t.is_tensor for _, _, t in own) or is_distribution
    is_operation = operations.effect_of(name) and not _is_given_container(state, term)
    if is_tensor or is_operation or name in ("cuda", "rsample", "items", "values"):
        result = operation(state, term, name, inputs)
        result.is_tensor |= is_distribution
        return result
    if name == "scale" or isinstance(term.receiver, Class):
        result = tensors.operate(term, name, Effect.UNSURE, inputs[len(own) :])
        for _, node in result.sources:
            node.is_custom = name != "scale"
        result.is_tensor = name == "scale"
        return result
    return _unknown(state, term, name, inputs, _maybe_weights(state, term, owners))


def _is_given_container(state: State, term: Term) -> bool:
    """As `accelerator.gather((a, b))` is: no tensor's method takes a container of tensors."""
    containers = (value for value in term.args if isinstance(value, (Seq, Table)))
    return any(tensor.is_tensor for _, _, tensor in state.tensors.inputs(containers))


def _maybe_weights(state: State, term: Term, owners: Sequence[Term]) -> Weights:
    """An unknown object may be a network that is trained out of sight."""
    name = term.name or conventions.name_of(term.receiver)
    if conventions.only_reports(name) or any(_is_preprocessing(owner) for owner in owners):
        return ()
    return [(TRUE, state.ownership.add_network(owner)) for owner in owners]


def _is_preprocessing(term: Term) -> bool:
    return dotted_name(term.receiver).startswith("torchvision.transforms")


def _call_object(state: State, term: Term, member: str) -> Tensor:
    tensors, inputs = state.tensors, _arguments(state, term)
    callees = roles.origins(term.receiver)
    if len(callees) == 1 and (layer := modules.layer_name(callees[0])):
        return _layer(state, term, callees[0], layer, inputs)
    owners = [(g, o) for g, v in options_of(term.receiver or Const(None)) for o in roles.origins(v)]
    run: Weights = [
        (state.guards.both(guard, held), weight)
        for guard, owner in owners
        if owner in state.roles.networks
        for held, weight in state.ownership.run_by(owner)
    ]
    if not run:
        run = tensors.network_weights(term.receiver)
    if not run:
        name = member or conventions.name_of(term.receiver)
        if all(tensor.is_inert for _, _, tensor in tensors.inputs([term.receiver])):
            return Tensor(tensors.recipe_of(term, member), is_inert=not inputs)
        return _unknown(state, term, name, inputs, _maybe_weights(state, term, callees))
    _note_unrecorded(state, term, run)
    result = Tensor(tensors.recipe_of(term, member), tensors.link(term, inputs, run, TRUE))
    for _, node in result.sources:
        node.is_opaque = True
        node.saved = [(guard, weight.writes) for guard, weight in run]
    if member and conventions.may_cut(member):
        result.sources = _doubted(state, term, result)
    return result


def _note_unrecorded(state: State, term: Term, weights: Weights) -> None:
    if not term.mode:
        state.cuts[term] = TRUE
        state.unrecorded[term] = {weight for _, weight in weights}


def _layer(state: State, term: Term, layer: Term, name: str, inputs: list[Input]) -> Tensor:
    tensors = state.tensors
    if layer not in state.ownership.weights:
        flag = layer.kwargs.get("inplace") or (layer.args[-1] if layer.args else None)
        if _is_in_place(flag) and term.args:
            return mutations.in_place(state, term, name, term.args[0], [])
        effect = operations.effect_of(name) or Effect.UNSURE
        result = tensors.operate(term, operations.normalised(name), effect, inputs)
        result.is_tensor = True
        return result
    weight = state.ownership.weights[layer]
    _note_unrecorded(state, term, [(TRUE, weight)])
    sources = tensors.link(term, inputs, state.ownership.run_by(layer), TRUE)
    is_tensor = name not in spellings.RECURRENT_LAYERS
    result = Tensor(tensors.recipe_of(term, ""), sources, is_tensor=is_tensor)
    result.is_sequence = not is_tensor
    for _, node in sources:
        keeps_weight, keeps_input = TRUE, TRUE if "Conv" in name or "Norm" in name else FALSE
        if name.endswith(("Linear", "Cell")):
            keeps_weight, keeps_input = tensors.any_needs_grad(inputs), weight.enabled
        elif name.startswith("Embedding"):
            keeps_weight = FALSE
        node.saved = [(keeps_weight, weight.writes), *tensors.histories(inputs, keeps_input)]
        if name == "RNNCell":  # it ends in its activation
            node.saved = [*node.saved, (TRUE, result.writes)]
    return result


def _doubted(state: State, term: Term, tensor: Tensor) -> list[tuple[int, Node]]:
    doubt = state.guards.doubt
    return [(state.guards.both(guard, doubt), node) for guard, node in tensor.sources]


def _unknown(state: State, term: Term, name: str, inputs: list[Input], weights: Weights) -> Tensor:
    """An unknown call is an operation on its arguments. It may run or step what it is given."""
    tensors = state.tensors
    given = Seq.of(*term.args, *term.kwargs.values())
    networks = tensors.network_weights(given)
    if conventions.may_freeze(name) and networks:
        mutations.freeze_by_helper(state, term, name, networks)
        return Tensor(0)
    training.hand_over(state, term, name, [*networks, *tensors.weights_in(inputs)])
    if conventions.only_reports(name) and not networks:
        weights = ()
    # Tensors come first and settings last, so an excerpt's unbound name at the end is a setting.
    last = [*term.args[2:], *term.kwargs.values()]
    inputs = [e for e in inputs if e[1].kind is not Kind.FREE or e[1] not in last or e[2].is_tensor]
    sources = tensors.link(term, inputs, [*weights, *networks], state.guards.doubt)
    result = Tensor(tensors.recipe_of(term, term.name), sources)
    for _, node in sources:
        node.may_keep = not conventions.only_reports(name)
        node.is_custom = name == "apply" or "rever" in name.lower() or name.lower() == "grl"
    if conventions.may_cut(name) or any(map(_is_cutting_callback, term.args)):
        result.sources = _doubted(state, term, result)
    return result


def _is_cutting_callback(value: Value) -> bool:
    """As in `tree_map(torch.detach, state)`."""
    names = syntax.mentioned_names(value.node) if isinstance(value, Function) else ()
    return any(map(conventions.may_cut, (*names, dotted_name(value))))


def skipped(state: State, term: Term) -> Tensor:
    tensors, inputs = state.tensors, _arguments(state, term)
    tensors.escape(term, inputs)
    weights = tensors.network_weights(term.receiver)
    unsure = TRUE if weights else state.guards.doubt  # a network is sure to use its input
    inputs = [(state.guards.both(guard, unsure), through, t) for guard, through, t in inputs]
    training.hand_over(state, term, term.name, tensors.weights_in(inputs))
    sources = tensors.link(
        term, inputs, [(state.guards.both(g, unsure), w) for g, w in weights], TRUE
    )
    for _, node in sources:
        node.is_foreign = True
        node.saved = [(guard, weight.writes) for guard, weight in weights]
    return Tensor(tensors.recipe_of(term, term.name), sources or tensors.foreign(term))
