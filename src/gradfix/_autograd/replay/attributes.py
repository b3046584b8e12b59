"""Replays reads: unbound names, attributes, items and the elements of loops."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from gradfix._autograd.graph import Edge, Node, Tensor
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input, share_memory
from gradfix._interp import budgets, syntax
from gradfix._interp.containers import whole_number
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.values import Choice, Const, Count, Instance, Kind, Seq, Term, Value
from gradfix._torch import operations, probed, roles, spellings
from gradfix._torch.events import Parameter, Whole
from gradfix._torch.guesses import by_name, signatures
from gradfix._torch.guesses.record import Belief
from gradfix._torch.probed import RESULT
from gradfix._torch.terms import layer_of, weights_of

_PARAMETER_NAMES = spellings.words("weight bias weight_orig weight_g weight_v in_proj_weight")


def imported(_: State, term: Term) -> Tensor:
    return Tensor(hash(term.name), is_inert=True)


def parameter(state: State, term: Term, event: Parameter) -> Tensor:
    tensors = state.tensors
    if not event.name:
        return next((tensor for _, _, tensor in tensors.inputs([term.receiver])), Tensor(0))
    weights = [
        w for o in roles.origins(term.receiver) for w in state.ownership.parameter(o, event.name)
    ]
    return Tensor(tensors.recipe_of(term, event.name), weights=weights, is_tensor=True)


def unseen(state: State, term: Term) -> Tensor:
    origin, assumed = term.origin, state.unbound_outputs.get(term.origin)
    if assumed is not None and (term.node is assumed.at or origin not in state.identities):
        state.suppose(Belief.OUTPUT, term)
        weights = state.ownership.run_by(assumed.network)
        sources = state.tensors.link(term, [], weights, saves=TRUE)
        for _, node in sources:
            node.saved = [(guard, weight.writes) for guard, weight in weights]
        state.identities[origin] = Tensor(hash(term.name), sources, is_tensor=True)
    elif origin not in state.identities:
        tensor = state.identities[origin] = Tensor(hash(term.name))
        is_object = origin in state.roles.networks or origin in state.roles.optimizers
        is_plain = term.kind is Kind.FOREIGN and signatures.is_plain(term.node, term.name)
        is_plain |= not by_name.may_bring_graph(term.name)
        if is_plain and not is_object and state.suppose(Belief.NO_GRAPH, term):
            tensor.is_inert = by_name.is_settings(term.name)
        elif not is_object:
            tensor.sources = state.tensors.foreign(term)
        state.tensors.escape(term, state.tensors.inputs(term.args))
    return state.identities[origin]


def uncertain(state: State, term: Term) -> Tensor:
    """One of several values, or something made from them: links that may or may not exist."""
    tensors = state.tensors
    inputs = tensors.inputs(term.args, state.guards.doubt)
    result = Tensor(tensors.recipe_of(term, term.name), weights=tensors.weights_in(inputs))
    behind = dict.fromkeys(node for _, _, tensor in inputs for _, node in tensor.sources)
    is_crowd = len(behind) > budgets.CHOICES  # then each is merely possible, whatever its guard
    result.sources = (
        [(state.guards.doubt, n) for n in behind] if is_crowd else tensors.sources(inputs)
    )
    if term.name:  # an instance of one of the project's classes
        result.recipe = state.numbered(hash(term.name))
        result.is_inert = term.name.startswith("torch.utils.data")
    if term.kind is Kind.PICK:
        objects = [v for v in _flattened(term.args) if isinstance(v, Instance)]
        tensors.escape(term, tensors.inputs(c.value for o in objects for c in o.cells.values()))
        result.is_inert = bool(inputs) and not objects and all(t.is_inert for _, _, t in inputs)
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
    tensors = state.tensors
    tensor = state.identities[term.origin] = Tensor(tensors.recipe_of(term, term.name))
    if all(owner.is_inert or owner.is_number or owner.is_sequence for _, _, owner in inputs):
        tensor.is_inert = all(owner.is_inert for _, _, owner in inputs)
        tensor.is_reader = bool(inputs) and all(owner.is_reader for _, _, owner in inputs)
        if not any(owner.sources for _, _, owner in inputs):
            return tensor
    tensor.sources = tensors.sources(inputs)
    holder, parent = by_name.name_of(term.receiver), roles.parent_of(term)
    is_plain = (
        not by_name.may_bring_graph(name) or by_name.is_data(holder) or by_name.is_settings(holder)
    )
    is_field = parent is not None and (
        parent.kind is Kind.UNKNOWN or parent in state.roles.networks
    )
    is_field &= term.kind is Kind.ATTRIBUTE
    is_object = term.origin in state.roles.networks or term.origin in state.roles.optimizers
    if is_plain and not is_object and state.suppose(Belief.NO_GRAPH, term):
        # A name says that it has no graph, but a graph that was seen to go in says more.
        tensor.sources = tensors.seen_sources(tensor)
        tensor.is_inert = by_name.is_settings(name) and not tensor.sources
    elif is_field or not (tensor.sources or is_object or state.suppose(Belief.NO_GRAPH, term)):
        tensor.sources = tensors.foreign(term)
    return tensor


def attribute(state: State, term: Term) -> Tensor:
    tensors, name = state.tensors, term.name
    inputs = tensors.inputs([term.receiver])
    if name in operations.TENSOR_FACTS or name in ("training", "__class__"):
        return Tensor(tensors.recipe_of(term, name), is_inert=True)
    if name == "data":
        result = detached(state, term, inputs, hides_writes=True)
        if state.packs_sequences and not tensors.weights_in(inputs):  # its field keeps the graph
            doubted = tensors.inputs([term.receiver], state.guards.doubt)
            result.sources = tensors.sources(doubted)
            state.cuts.pop(term, None)
        return result
    if name == "grad":
        return _gradient(state, term, inputs)
    if name == "param_groups" and (optimizers := state.optimizers(term.receiver, TRUE)):
        return Tensor(0, optimizer=optimizers[0][1])
    if (of_layer := _of_layer(state, term)) is not None:
        return of_layer
    if name in _PARAMETER_NAMES and (weights := tensors.network_weights(term.receiver)):
        return Tensor(tensors.recipe_of(term, name), weights=weights, is_tensor=True)
    if distribution := next((t.distribution for _, _, t in inputs if t.distribution), ""):
        return of_distribution(state, term, distribution, inputs)
    if any(tensor.form for _, _, tensor in inputs):
        return _one_result(state, term, inputs, name)
    if _is_unfollowed(state, inputs):
        return _part(state, term, inputs, name)
    result = tensors.operate(term, name, inputs)
    share_memory(result, inputs[0][2])
    result.is_tensor &= name in ("T", "mT", "real", "values")
    return result


def _of_layer(state: State, term: Term) -> Tensor | None:
    """A parameter of one of torch's layers, or one of its settings or buffers."""
    layers, name = roles.origins(term.receiver), term.name
    if len(layers) != 1 or not (layer := layer_of(made := layers[0])):
        return None
    if made.kind is Kind.UNKNOWN:  # a subclass, which may have any field of its own
        is_setting = name in layer.options and name not in layer.weights
        return Tensor(state.tensors.recipe_of(term, name), is_inert=True) if is_setting else None
    if name in _PARAMETER_NAMES or name in weights_of(made):
        weights = state.ownership.parameter(made, name)
        result = Tensor(state.tensors.recipe_of(term, name), weights=weights, is_tensor=True)
        if made in state.reparametrized and name == "weight":
            state.unseen_sharing = "a weight that a hook computes brings the graph of an older call"
            result.sources = state.tensors.foreign(term)
        return result
    has_parts = any("." in weight or weight[-1].isdigit() for weight in weights_of(made))
    return None if has_parts else Tensor(state.tensors.recipe_of(term, name), is_inert=True)


def of_distribution(state: State, term: Term, distribution: str, inputs: list[Input]) -> Tensor:
    tensors, name = state.tensors, term.name
    without_graph = probed.members_without_graph(distribution)
    if name in (without_graph or ()) or name in ("sample", "sample_n", "enumerate_support"):
        return Tensor(tensors.recipe_of(term, name), is_tensor=True)
    if without_graph is None and name == "mode":  # it is built from another, whose mode it takes
        inputs = tensors.doubted(inputs)
    saves = TRUE if name in ("log_prob", "entropy") else state.guards.doubt
    result = tensors.operate(term, name, inputs, saves)
    result.distribution = "Distribution" if name.endswith("dist") else ""
    result.is_tensor = not result.distribution
    return result


def _one_result(state: State, term: Term, inputs: list[Input], key: int | str | None) -> Tensor:
    """One of the several results of an operation, by its position or its field."""
    with_graph: list[Input] = []
    for guard, through, tensor in inputs:
        graphs, fields = (tensor.form.graphs, tensor.form.fields) if tensor.form else ((True,), ())
        position = fields.index(key) if isinstance(key, str) and key in fields else key
        if isinstance(position, int) and -len(graphs) <= position < len(graphs):
            graphs = [graphs[position]]
        if any(graphs):
            entry = (guard, through, tensor)
            with_graph += [entry] if all(graphs) else state.tensors.doubted([entry])
    result = state.tensors.operate(term, term.name, with_graph)
    result.is_tensor, result.is_integer = True, not with_graph
    if len(inputs) == 1 and (form := inputs[0][2].form) and key in (0, *form.fields[:1]):
        is_saved = RESULT in form.saves  # the probe watches the first result
        result.writes = inputs[0][2].writes if is_saved else result.writes
    return result


def _gradient(state: State, term: Term, inputs: list[Input]) -> Tensor:
    weights = state.tensors.weights_in(inputs)
    if weights and not any(weight.has_gradient for _, weight in weights):
        state.early_reads[term] = {weight for _, weight in weights}
    if not weights and len(inputs) == 1 and inputs[0][2].is_tensor:
        nodes = [node for _, node in inputs[0][2].sources]
        if not any(node.is_custom for node in nodes):
            state.leafless_reads[term] = nodes
    for edge in state.tensors.edges(inputs):
        edge.node.is_watched = True
    if not weights and _is_unfollowed(state, inputs) and not _is_cleared_at_once(term):
        # It may be any network's parameter.
        doubt = state.guards.doubt
        weights = [(doubt, weight) for weight in state.ownership.every]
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
    if isinstance(whole := term.receiver, Term) and isinstance(whole.event, Whole):
        # Its modules are not told apart, so what is read from their fields is not followed.
        tensors.escape(term, tensors.inputs(whole.args))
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
        return tensors.operate(term, "", inputs)
    if any(tensor.form for _, _, tensor in inputs):
        if isinstance(index, Seq):  # a slice of the tuple
            part = tensors.operate(
                term, "", tensors.doubted(inputs) if _is_mixed(inputs) else inputs
            )
            part.is_sequence = True
            return part
        position = int(term.name) if term.name.isdecimal() else whole_number(index)
        return _one_result(state, term, inputs, position)
    if _is_unfollowed(state, inputs):
        return _part(state, term, inputs, key)
    source = term.receiver
    if isinstance(source, Term) and (output := _own_output(state, term, source)) is not None:
        return output
    selectors = [s for s in tensors.inputs(term.args) if s[2].is_tensor]
    is_basic = isinstance(index, Const | Count | None) or not selectors
    is_view = is_basic and _is_literal(term)
    saves = FALSE if is_view else state.guards.doubt if is_basic else TRUE
    result = tensors.operate(term, term.name, inputs, saves)
    if is_view:
        share_memory(result, inputs[0][2])
    for _, node in result.sources if selectors else ():
        node.saved = tensors.histories(selectors, state.guards.doubt)
    result.is_tensor |= any(tensor.is_sequence for _, _, tensor in inputs)
    if not any(tensor.is_tensor for _, _, tensor in inputs):
        result.writes = []  # the items of a tuple are separate tensors
    return result


def _is_mixed(inputs: list[Input]) -> bool:
    return any(tensor.form and not all(tensor.form.graphs) for _, _, tensor in inputs)


def _is_literal(term: Term) -> bool:
    index = term.args[0] if term.args else None
    parts = (
        [value for _, value in index.entries]
        if isinstance(index, Seq) and not index.names
        else [index]
    )
    return not any(
        isinstance(part, (Term, Choice)) or (isinstance(part, Seq) and not part.names)
        for part in parts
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
        sources = [(guard, own_node(state, whole))]
        state.identities[term.origin] = Tensor(state.tensors.recipe_of(term, ""), sources)
    return state.identities[term.origin]


def own_node(state: State, whole: Node) -> Node:
    """Like that of a whole network, with which it may or may not share a graph."""
    parents = [*whole.parents, Edge(state.guards.doubt, whole, whole.term)]
    order = len(state.tensors.nodes)
    node = Node(whole.term, order, parents, whole.weights, whole.saves, whole.saved)
    node.layers, node.hides = whole.layers, whole.hides
    state.tensors.nodes.append(node)
    return node
