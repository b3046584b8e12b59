"""Replays reads: unbound names, attributes, items and the elements of loops."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from gradfix._autograd.graph import Edge, Node, Tensor
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp import syntax
from gradfix._interp.guards import TRUE
from gradfix._interp.values import Choice, Const, Count, Instance, Kind, Seq, Term, Value
from gradfix._torch import conventions, operations, roles, signatures, spellings
from gradfix._torch.operations import Effect

_PARAMETER_NAMES = spellings.words("weight bias weight_orig weight_g weight_v in_proj_weight")


def imported(_: State, term: Term) -> Tensor:
    return Tensor(hash(term.name), is_inert=True)


def _may_bring_graph(name: str) -> bool:
    is_plain = conventions.is_data(name) or conventions.is_number(name) or name == "training"
    return not is_plain and not conventions.is_settings(name)


def unseen(state: State, term: Term) -> Tensor:
    origin, assumed = term.origin, state.assumptions.get(term.origin)
    if assumed is not None and (term.node is assumed.at or origin not in state.identities):
        weights = state.ownership.run_by(assumed.network)
        sources = state.tensors.link(term, [], weights, saves=TRUE)
        for _, node in sources:
            node.saved = [(guard, weight.writes) for guard, weight in weights]
        state.identities[origin] = Tensor(hash(term.name), sources, is_tensor=True)
    elif origin not in state.identities:
        tensor = state.identities[origin] = Tensor(hash(term.name))
        tensor.is_inert = conventions.is_settings(term.name)
        is_object = origin in state.roles.networks or origin in state.roles.optimizers
        is_plain = term.kind is Kind.FOREIGN and signatures.is_plain(term.node, term.name)
        if _may_bring_graph(term.name) and not is_object and not is_plain:
            tensor.sources = state.tensors.foreign(term)
        state.tensors.escape(term, state.tensors.inputs(term.args))
    return state.identities[origin]


def uncertain(state: State, term: Term) -> Tensor:
    """One of several values, or something made from them: links that may or may not exist."""
    tensors = state.tensors
    inputs = tensors.inputs(term.args, state.guards.doubt)
    result = Tensor(tensors.recipe_of(term, term.name), weights=tensors.weights_in(inputs))
    result.sources = [(edge.guard, edge.node) for edge in tensors.edges(inputs)]
    if term.name:  # an instance of one of the project's classes
        result.recipe = state.numbered(hash(term.name))
    if term.kind is Kind.PICK:
        objects = [v for v in _flattened(term.args) if isinstance(v, Instance)]
        tensors.escape(term, tensors.inputs(c.value for o in objects for c in o.cells.values()))
        if objects or not inputs:
            result.sources = [*result.sources, *tensors.foreign(term)]
    return result


def _flattened(values: Iterable[Value]) -> Iterator[Value]:
    for value in values:
        if isinstance(value, (Seq, Choice)):
            options = value.entries if isinstance(value, Seq) else value.options
            yield from _flattened(inner for _, inner in options)
        else:
            yield value


def _is_unfollowed(state: State, inputs: list[Input]) -> bool:
    """Whether these are objects of unknown kind, and not the results of tensor operations."""
    return all(
        not tensor.is_tensor and not tensor.weights
        and not any(state.guards.plausible(guard) for guard, _ in tensor.sources)
        for _, _, tensor in inputs
    )  # fmt: skip


def _part(state: State, term: Term, inputs: list[Input], name: str) -> Tensor:
    """A field or item of an unknown object."""
    if term.origin in state.identities:
        return state.identities[term.origin]
    recipe = state.tensors.recipe_of(term, term.name)
    tensor = state.identities[term.origin] = Tensor(recipe)
    tensor.is_inert = all(owner.is_inert for _, _, owner in inputs) or conventions.is_settings(name)
    holder = conventions.name_of(term.receiver)
    is_plain = not _may_bring_graph(name) or conventions.is_data(holder)
    tensor.sources = [(edge.guard, edge.node) for edge in state.tensors.edges(inputs)]
    if tensor.is_inert or is_plain or conventions.is_settings(holder):
        # A name says that it has no graph, but a graph that was seen to go in says more.
        tensor.sources = state.tensors.seen_sources(tensor)
        return tensor
    parent = roles.parent_of(term)
    is_field = parent is not None and (
        parent.kind is Kind.UNKNOWN or parent in state.roles.networks
    )
    if is_field and term.kind is Kind.ATTRIBUTE:
        tensor.sources = state.tensors.foreign(term)
    return tensor


def attribute(state: State, term: Term) -> Tensor:
    tensors, name = state.tensors, term.name
    inputs = tensors.inputs([term.receiver])
    if name in operations.TENSOR_FACTS:
        return Tensor(tensors.recipe_of(term, name), is_inert=True)
    if name == "data":
        result = detached(state, term, inputs, hides_writes=True)
        if state.packs_sequences and not tensors.weights_in(inputs):  # its field keeps the graph
            doubted = tensors.inputs([term.receiver], state.guards.doubt)
            result.sources = [(edge.guard, edge.node) for edge in tensors.edges(doubted)]
            state.cuts.pop(term, None)
        return result
    if name == "grad":
        return _gradient(state, term, inputs)
    if name == "param_groups" and (optimizers := state.optimizers(term.receiver, TRUE)):
        return Tensor(0, optimizer=optimizers[0][1])
    if name in _PARAMETER_NAMES and (weights := tensors.network_weights(term.receiver)):
        return Tensor(tensors.recipe_of(term, name), weights=weights, is_tensor=True)
    if _is_unfollowed(state, inputs):
        return _part(state, term, inputs, name)
    result = tensors.operate(term, name, Effect.VIEW, inputs)
    result.is_tensor &= name in ("T", "mT", "real", "values")
    return result


def _gradient(state: State, term: Term, inputs: list[Input]) -> Tensor:
    weights = state.tensors.weights_in(inputs)
    for edge in state.tensors.edges(inputs):
        edge.node.is_watched = True
    if not weights and _is_unfollowed(state, inputs) and not _is_cleared_at_once(term):
        # It may be any network's parameter.
        doubt = state.guards.doubt
        weights = [(doubt, weight) for weight in state.ownership.weights.values()]
    if not _is_cleared_at_once(term):
        state.gradients.read(term, term.guard, weights)
    result = Tensor(state.tensors.recipe_of(term, "grad"), is_tensor=True, gradient_of=weights)
    second_order = [
        edge
        for _, weight in weights
        for _, backward in weight.pending
        if backward.creates_graph
        for edge in backward.roots
    ]
    result.sources = [(edge.guard, edge.node) for edge in second_order]
    return result


def _is_cleared_at_once(term: Term) -> bool:
    """Whether `.grad` is read only for `is None`, or for `.zero_()`."""
    statement = term.by.node
    if isinstance(statement, ast.If):
        is_guard = isinstance(statement.body[0], ast.Continue) or "grad" in syntax.mentioned_names(
            statement.body[0]
        )
        return is_guard and any(
            isinstance(n, ast.Compare) and n.left is term.node for n in ast.walk(statement.test)
        )
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and getattr(call.func, "attr", "") in ("zero_", "detach_")


def detached(state: State, term: Term, inputs: list[Input], *, hides_writes: bool) -> Tensor:
    tensors = state.tensors
    note_cut(state, term, inputs)
    recipe = tensors.recipe(
        term.receiver if term.kind is not Kind.CALL else term.argument(0, "data")
    )
    result = Tensor(
        recipe, is_tensor=any(t.is_tensor for _, _, t in inputs), hides_writes=hides_writes
    )
    result.alias_of = [*tensors.weights_in(inputs), *(a for _, _, t in inputs for a in t.alias_of)]
    if len(inputs) == 1:
        result.gradient_of = inputs[0][2].gradient_of
        result.hides_writes |= inputs[0][2].hides_writes
        result.writes = [] if hides_writes else inputs[0][2].writes
    return result


def note_cut(state: State, term: Term, inputs: list[Input]) -> None:
    if needs := state.tensors.any_needs_grad(inputs):
        state.cuts[term] = needs


def item(state: State, term: Term) -> Tensor:
    tensors = state.tensors
    inputs = tensors.inputs([term.receiver])
    index = term.args[0] if term.args else None
    key = index.value if isinstance(index, Const) and isinstance(index.value, str) else ""
    optimizer = inputs[0][2].optimizer if inputs else None
    if optimizer is not None and not inputs[0][2].weights:
        held = [(guard, weight) for weight, guard in optimizer.weights.items()]
        is_part = key in ("", "params")
        return Tensor(
            0, weights=held if key == "params" else (), optimizer=optimizer if is_part else None
        )
    if inputs and all(tensor.weights and not tensor.is_tensor for _, _, tensor in inputs):
        every = TRUE if term.kind is Kind.ELEMENT and term.name != "next" else None
        guard = every or state.guards.doubt
        weights = [(state.guards.both(guard, g), w) for g, w in tensors.weights_in(inputs)]
        return Tensor(tensors.recipe(term.receiver), weights=weights, is_tensor=True)
    if isinstance(term.receiver, Seq) or term.name == "*":
        return tensors.operate(term, "", Effect.PLAIN, inputs)
    if _is_unfollowed(state, inputs):
        return _part(state, term, inputs, key)
    source = term.receiver
    if isinstance(source, Term) and (output := _own_output(state, term, source)) is not None:
        return output
    selectors = [s for s in tensors.inputs(term.args) if s[2].is_tensor]
    is_basic = isinstance(index, Const | Count | None) or not selectors
    effect = (
        Effect.SAVES_OTHER if not is_basic else Effect.VIEW if _is_literal(term) else Effect.UNSURE
    )
    result = tensors.operate(term, term.name, effect, inputs)
    result.is_tensor |= any(tensor.is_sequence for _, _, tensor in inputs)
    if not any(tensor.is_tensor for _, _, tensor in inputs):
        result.writes = []  # the items of a tuple are separate tensors
    return result


def _is_literal(term: Term) -> bool:
    index = term.args[0] if term.args else None
    parts = (
        [value for _, value in index.entries]
        if isinstance(index, Seq) and not index.names
        else [index]
    )
    return not any(
        isinstance(part, (Term, Choice)) or getattr(part, "kind", "") == "list" for part in parts
    )


def _own_output(state: State, term: Term, call: Term) -> Tensor | None:
    """One of several outputs of an unseen network. They need not share any of its graph."""
    tensor = state.tensors.of[call]
    if len(tensor.sources) != 1 or tensor.is_tensor or not isinstance(term.argument(0), Const):
        return None
    guard, whole = tensor.sources[0]
    if not whole.is_opaque or whole.term is not call:
        return None
    if term.origin not in state.identities:
        shared = Edge(state.guards.doubt, whole, call)
        order = len(state.tensors.nodes)
        node = Node(call, order, [*whole.parents, shared], whole.weights, whole.saves, whole.saved)
        node.layers = whole.layers
        state.tensors.nodes.append(node)
        state.identities[term.origin] = Tensor(state.tensors.recipe_of(term, ""), [(guard, node)])
    return state.identities[term.origin]
