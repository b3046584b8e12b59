"""Tells what a call is: torch's, a library's, a network's, or unknown."""

from __future__ import annotations

from gradfix._autograd.graph import Tensor
from gradfix._autograd.replay import (
    attributes,
    computing,
    custom_functions,
    exposure,
    freezing,
    mutations,
    refusals,
    training,
    unseen,
)
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp.guards import TRUE
from gradfix._interp.values import (
    Class,
    Const,
    Kind,
    Seq,
    Table,
    Term,
    dotted_name,
)
from gradfix._torch import operations, probed, roles, spellings, terms
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries import launchers, readers

_PYTHON_NUMBERS = spellings.words("builtins.float builtins.int builtins.round")
_HANDED_IN = (Kind.FREE, Kind.FOREIGN, Kind.SKIPPED)
_KEEPING = spellings.words("put put_nowait append add submit map")
_SPECIAL_METHODS = spellings.words(
    "requires_grad_ load_state_dict update_parameters register_hook retain_grad detach_ "
    "register_backward_hook register_full_backward_hook register_post_accumulate_grad_hook"
)


def call(state: State, term: Term) -> Tensor | None:
    name, tensors = spellings.canonical(dotted_name(term.receiver)), state.tensors
    if training.is_training_call(state, term, name):
        return training.replay(state, term, name)
    if not name:
        return _call_object(state, term, "")
    refusals.export(state, term)
    if term in state.roles.modules:
        if not roles.is_modelled(term) and unseen.networks_given(state, term):
            unseen.call(state, term, spellings.last(name), [], ())
        is_weighted = term in state.roles.networks
        return Tensor(state.numbered(hash(name)) if is_weighted else hash(name))
    if (operation := operations.named(name)) is not None:
        return _operation(state, term, name, operation)
    inputs, member = unseen.arguments(state, term), spellings.last(name)
    if name in _PYTHON_NUMBERS:
        attributes.note_cut(state, term, inputs)
        return Tensor(tensors.recipe(term.argument(0)), is_number=True)
    if member == "shuffle" and name.startswith(("numpy.", "random.")):
        for _, _, tensor in inputs:
            tensor.recipe = hash((tensor.recipe, member))
    if name == "copy.copy":
        return attributes.detached(state, term, inputs, hides_writes=False)
    if name.endswith("parametrize.cached"):
        state.unseen_sharing = (
            "forward passes inside `parametrize.cached` share their weights' graph"
        )
    if name.endswith("register_parametrization"):
        training.expose(state, tensors.network_weights(term.argument(0, "module")), [])
    if name.startswith(("torch.distributions", "torch.nn.utils.rnn")):
        state.packs_sequences |= member.startswith("pack")
        result = tensors.operate(term, member, inputs, state.guards.doubt)
        result.distribution = member if "distributions" in name and member[:1].isupper() else ""
        result.is_tensor = member == "kl_divergence"
        return result
    is_reader = readers.only_reads(name, is_given_list=isinstance(term.argument(0), Seq))
    is_reader |= launchers.made_by(term) is not None or roles.is_scaler(term)
    held = exposure.graphs_in_objects(state, term)
    inputs = [*inputs, *held]
    if name.startswith("torch.") and member.endswith("_"):  # such as `nn.init.zeros_`
        training.note_edit(state, term, term.guard, inputs)
    if is_reader or (readers.makes_data(name) and not (held or unseen.is_given_any(state, term))):
        return Tensor(tensors.recipe_of(term, ""), is_inert=True, is_reader=is_reader)
    if name == "torch.utils.data.DataLoader" and not held and _is_given_no_graph(state, term):
        return Tensor(tensors.recipe_of(term, ""), is_inert=True)
    if readers.hands_on(name):
        return unseen.handed_on(state, term, member, inputs)
    return unseen.call(state, term, member, inputs, ())


def _is_given_no_graph(state: State, call: Term, depth: int = 6) -> bool:
    """Whether a data set is made by unknown code, with no tensor that may have a graph in sight."""
    if not depth or unseen.networks_given(state, call):
        return False
    is_tensors = spellings.last(dotted_name(call.receiver)) == "TensorDataset"
    given = unseen.arguments(state, call)
    given += state.tensors.inputs([call.receiver]) if call.kind is not Kind.CALL else ()
    for _, through, tensor in given:
        if tensor.weights or any(state.guards.plausible(guard) for guard, _ in tensor.sources):
            return False
        if tensor.sources and (is_tensors or tensor.is_tensor or through.kind in _HANDED_IN):
            return False
        if tensor.sources and not _is_given_no_graph(state, through, depth - 1):
            return False
    return True


def _operation(state: State, term: Term, name: str, operation: probed.Operation) -> Tensor:
    member = spellings.last(name)
    if member.endswith("_") and term.args:
        others = unseen.arguments(state, term)[1:]
        return mutations.in_place(state, term, member, operation, term.args[0], others)
    is_typed = member.endswith("Tensor") and any(f.graphs[0] for f in operation.forms.values())
    if is_typed and not isinstance(term.argument(0), Term):  # from a list, it copies the numbers
        inputs = unseen.arguments(state, term)
        attributes.note_cut(state, term, inputs)
        return Tensor(state.tensors.recipe(term.argument(0)), is_tensor=True)
    result = computing.function(state, term, operation)
    result.is_tensor |= member in ("Variable", "Parameter")
    mutations.note_leaf(state, term, result, member)
    return result


def method(state: State, term: Term) -> Tensor | None:
    name, tensors = term.name, state.tensors
    if training.is_training_call(state, term, name):
        return training.replay(state, term, name)
    refusals.export(state, term)
    if name == "parameters":
        return Tensor(tensors.recipe(term.receiver), weights=tensors.network_weights(term.receiver))
    if name in _SPECIAL_METHODS:
        return mutations.special_method(state, term)
    if name == "forward":
        return _call_object(state, term, "")
    if name in spellings.MODULE_METHODS or name in ("eval", "train"):
        return Tensor(0)
    if name in ("state_dict", "no_sync"):
        return None
    if (
        name in spellings.SELF_RETURNING
        and name != "apply"
        and not term.args[:1]
        and not terms.type_given(term)
    ):
        return None
    own, owners, known = tensors.inputs([term.receiver]), roles.origins(term.receiver), state.roles
    given = unseen.arguments(state, term)
    if not (known.modules.isdisjoint(owners) and known.networks.keys().isdisjoint(owners)):
        if name == "apply":
            weights = tensors.network_weights(term.receiver)
            if not state.suppose(Belief.LEAVES_WEIGHTS, term):
                freezing.switch_perhaps(state, weights, term.guard)
            return None
        return (
            Tensor(tensors.recipe(term.receiver))
            if name in spellings.CASTS
            else _call_object(state, term, name)
        )
    if own and own[0][2].optimizer is not None and name in ("append", "extend", "insert", "update"):
        training.expose(state, tensors.weights_in(given), given)
    if name.startswith("register_"):
        is_on_optimizer = bool(state.optimizers(term.receiver, TRUE))
        training.expose(
            state, tensors.weights_in([*own, *given]), [*own, *given], everything=is_on_optimizer
        )
    return (
        _of_library(state, term, own, given)
        or _of_tensor(state, term, own, given)
        or unseen.call(state, term, name, [*own, *given], owners)
    )


def _of_library(state: State, term: Term, own: list[Input], given: list[Input]) -> Tensor | None:
    name, tensors, guards = term.name, state.tensors, state.guards
    if name == "scale" and given and not any(tensor.is_tensor for _, _, tensor in own):
        if not roles.is_scaler(term.receiver) and not state.suppose(Belief.COMPUTES, term):
            return None
        result = tensors.operate(term, name, given, guards.doubt)
        result.is_tensor = True
        return result
    if name in launchers.GATHERING and launchers.made_by(term.receiver):
        return tensors.operate(term, name, tensors.doubted(given), guards.doubt)
    if name == "call" and launchers.made_by(term.receiver):  # a hook whose name is not known
        return None
    if isinstance(term.receiver, Class) and name == "apply":  # an `autograd.Function`
        return custom_functions.apply(state, term, term.receiver, given)
    if distribution := next((t.distribution for _, _, t in own if t.distribution), ""):
        return (
            own[0][2]
            if name == "expand"
            else attributes.of_distribution(state, term, distribution, [*own, *given])
        )
    is_plain = all(tensor.is_inert for _, _, tensor in own) and (
        own or isinstance(term.receiver, Const)
    )
    is_bar = name in readers.PROGRESS_METHODS and (is_plain or not own)
    is_reader = bool(own) and all(tensor.is_reader for _, _, tensor in own)
    if is_bar or is_reader or name == "format":
        return Tensor(tensors.recipe_of(term, name), is_inert=True, is_reader=True)
    if (is_plain or not own) and not unseen.is_given_any(state, term):
        return Tensor(tensors.recipe_of(term, name), is_inert=True)
    if is_plain and name in _KEEPING:
        return unseen.handed_on(state, term, name, given)
    return Tensor(tensors.recipe_of(term, name)) if name in spellings.ARRAY_METHODS else None


def _of_tensor(state: State, term: Term, own: list[Input], given: list[Input]) -> Tensor | None:
    name, operation = term.name, operations.method(term.name)
    is_tensor = any(tensor.is_tensor for _, _, tensor in own)
    if name.endswith("_") and not name.endswith("__"):
        return mutations.in_place(state, term, name, operation, term.receiver, given)
    if operation is None:
        is_part = name in ("items", "values", "keys") and not given
        return state.tensors.operate(term, name, own) if is_part else None
    if not is_tensor and not all(tensor.is_inert for _, _, tensor in own):
        # `buffer.add(loss)` and `launcher.gather((a, b))` only look like a tensor's methods.
        containers = state.tensors.inputs(v for v in term.args if isinstance(v, (Seq, Table)))
        if any(tensor.is_tensor for _, _, tensor in containers):
            return None
        is_computed = any(not node.is_foreign for _, _, t in own for _, node in t.sources)
        takes_graph = any(t.weights or state.tensors.seen_sources(t) for _, _, t in given)
        if (
            takes_graph
            and not is_computed
            and (name in _KEEPING or not state.suppose(Belief.COMPUTES, term))
        ):
            return None
    return computing.function(state, term, operation)


def _call_object(state: State, term: Term, member: str) -> Tensor:
    tensors, callees = state.tensors, roles.origins(term.receiver)
    if len(callees) == 1 and not member and (layer := terms.layer_of(callees[0])):
        return computing.layer(state, term, callees[0], layer)
    if run := unseen.weights_run_by(state, term):
        return unseen.network(state, term, member, run)
    own = tensors.inputs([term.receiver])
    if own and all(tensor.is_reader for _, _, tensor in own):
        return Tensor(tensors.recipe_of(term, member), is_inert=True, is_reader=True)
    if all(map(_is_preprocessing, callees)) and not unseen.is_given_any(state, term):
        return Tensor(tensors.recipe_of(term, member), is_inert=True)
    name = member or by_name.name_of(term.receiver)
    owners_with_weights = [callee for callee in callees if not _is_preprocessing(callee)]
    return unseen.call(state, term, name, unseen.arguments(state, term), owners_with_weights)


def _is_preprocessing(term: Term) -> bool:
    return term.kind is Kind.CALL and dotted_name(term.receiver).startswith(
        "torchvision.transforms"
    )
