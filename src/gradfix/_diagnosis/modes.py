"""Finds what a backward pass needs and was made with gradients off, or without asking for them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis.severed import ingredients, inputs_of, weights_behind
from gradfix._interp import syntax
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._source.span import Span
from gradfix._torch import spellings
from gradfix._torch.events import Output
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of, layer_name

_SAVING_THEIR_INPUT = ("Linear", "Conv", "BatchNorm", "LayerNorm")


class Switch(NamedTuple):
    """A `with` item or a decorator that turns gradients off."""

    at: Span
    node: ast.expr
    name: str
    function: Span | None = None  # that it decorates
    position: int = 0  # among its decorators


def switch_around(term: Term) -> Switch | None:
    """The innermost."""
    for caller in term.by.stack():
        blocks = [e.node for e in caller.nesting() if isinstance(e.node, ast.With)]
        function = caller.frame.function.node if caller.frame.function else None
        written = [item.context_expr for block in blocks for item in block.items]
        decorators: list[ast.expr] = getattr(function, "decorator_list", [])
        for node in (*written, *decorators):
            named = node.func if isinstance(node, ast.Call) else node
            if (name := syntax.last_name(named)) in spellings.GRAD_CONTEXTS:
                switch = Switch(Span.of(caller.frame.file.path, named), node, name)
                if function is None or node not in decorators:
                    return switch
                whole = Span.of(caller.frame.file.path, function)
                return switch._replace(function=whole, position=decorators.index(node))
    return None


def unrecorded_steps(trace: Trace, backward: Backward) -> list[Term]:
    """The operations, earliest first, that would have given its loss a graph with gradients on."""
    if backward.assurances[0][0] or not backward.losses or any(t.mode for t in backward.losses):
        return []
    found: set[Term] = set()
    waiting = list(backward.losses)
    while waiting:
        term = waiting.pop()
        computes = effect_of(term) is Effect.COMPUTES or term.kind in (Kind.EVENT, Kind.ITEM)
        if term not in found and not term.mode and (computes or term in trace.unrecorded):
            found.add(term)
            waiting += (
                terms_in(term.receiver) if isinstance(term.event, Output) else inputs_of(term)
            )
    has_weights = any(trace.unrecorded.get(t) or weights_behind(trace, t) for t in found)
    return sorted(found, key=lambda term: term.time) if has_weights else []


def plain_inputs(trace: Trace, query: Backward) -> Iterator[Term]:
    """The inputs of this `autograd.grad` that never asked for gradients."""
    wanted = terms_in(query.term.argument(1, "inputs")) if query.is_query else ()
    for term in wanted:
        tensor = trace.tensor(term)
        is_plain = tensor.is_tensor and not (tensor.sources or tensor.weights or tensor.is_integer)
        if is_plain and is_made_afresh(term) and term in ingredients([query]):
            yield term


def unasked_weights(trace: Trace, backward: Backward) -> Iterator[Term]:
    """Its loss has no graph, since what its optimizer holds never asked for gradients."""
    if backward.assurances[0][0] or not all(loss.mode for loss in backward.losses):
        return
    for weight in sorted(trace.intended_for(backward), key=lambda weight: weight.term.time):
        made = weight.term
        is_plain = (
            not weight.is_network and not weight.enabled and "requires_grad" not in made.kwargs
        )
        if is_plain and is_made_afresh(made) and made in ingredients([backward]):
            yield made


def is_made_afresh(term: Term, depth: int = 8) -> bool:
    """By torch, from nothing but numbers."""
    if term.kind is Kind.ITEM and isinstance(term.receiver, Term) and depth:
        return is_made_afresh(term.receiver, depth - 1)
    if (
        not term.mode
        or not depth
        or effect_of(term) not in (Effect.FRESH, Effect.COPY, Effect.COMPUTES)
    ):
        return False
    if effect_of(term) is not Effect.COMPUTES:
        return term.kind is Kind.CALL and not (
            effect_of(term) is Effect.COPY and any(inputs_of(term))
        )
    given = list(inputs_of(term))
    return bool(given) and all(is_made_afresh(inner, depth - 1) for inner in given)


def saved_inference_tensors(trace: Trace) -> Iterator[tuple[Node, Term, Switch]]:
    """Layers that must save an input which was made in inference mode."""
    for node in trace.nodes:
        layer, given = node.term.receiver, node.term.argument(0)
        if not isinstance(given, Term) or given.mode or not isinstance(layer, Term):
            continue
        made = given.args[0] if isinstance(given.event, Output) else given
        if not isinstance(made, Term) or not layer_name(layer).startswith(_SAVING_THEIR_INPUT):
            continue
        is_new = effect_of(made) is Effect.COMPUTES and trace.tensor(made).base is None
        is_trained = any(trace.can_happen(node.term.guard, guard) for guard, _ in node.weights)
        switch = switch_around(made) if is_new and is_trained else None
        if switch is not None and switch.name == "inference_mode":
            yield node, made, switch
