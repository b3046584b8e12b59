"""Finds ways to a loss that no gradient can take: a draw, an index, a copy, a plain derivative."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import modes, updates
from gradfix._diagnosis.severed import inputs_of
from gradfix._diagnosis.stranded import constants_of, idle_terms
from gradfix._interp.values import Kind, Term, terms_among, terms_in
from gradfix._torch import spellings
from gradfix._torch.events import Checkpointed, Copy, Output
from gradfix._torch.operations import Effect
from gradfix._torch.roles import handed_to
from gradfix._torch.terms import effect_of, operation_name, operation_of

_REPARAMETRIZED = spellings.words(
    "Normal MultivariateNormal LogNormal Laplace Uniform Beta Gamma Dirichlet"
)


class DeadEnd(NamedTuple):
    term: Term
    backward: Backward


def _feeding(starts: list[Term], passes: Callable[[Term], bool]) -> list[Term]:
    """These terms and, as far as `passes` allows, what they are computed from."""
    found: dict[Term, None] = {}
    while starts:
        if (term := starts.pop()) not in found:
            found[term] = None
            if isinstance(term.event, Output):
                starts += terms_in(term.args[0])
            elif passes(term):
                starts += inputs_of(term)
    return list(found)


def _computes(term: Term) -> bool:
    return bool(term.mode) and (effect_of(term) is Effect.COMPUTES or term.kind is Kind.ITEM)


def _training(trace: Trace) -> list[Backward]:
    return trace.first_of_each(b for b in trace.backwards if trace.intended_for(b))


def _starved(trace: Trace) -> set[Weight]:
    """Weights that a step holds, that are not frozen, and that no pass can reach."""
    if not updates.sees_everything(trace) or trace.is_open:
        return set()
    steps = (use for use in trace.gradient_uses if use.optimizer)
    held = {weight for step in steps for weight in updates.held_by(trace, step)}
    reached = {w for b in trace.backwards for w, g in b.weights.items() if g}
    return {weight for weight in held - reached if trace.is_plausible(weight.enabled)}


def _weights_behind(trace: Trace, term: Term) -> set[Weight]:
    behind = trace.behind_nodes(node for given in inputs_of(term) for node in trace.nodes_in(given))
    return {w for node in behind for guard, w in node.weights if trace.is_plausible(guard)}


def plain_derivatives(trace: Trace) -> Iterator[DeadEnd]:
    """A whole term of a loss is made from an `autograd.grad` that builds no graph."""
    queries = {b.term: b for b in trace.backwards if b.is_query and not b.creates_graph}
    for backward in _training(trace) if queries else ():
        for term in _feeding(list(idle_terms(trace, backward)), _computes):
            if term in queries and "create_graph" not in term.kwargs and "**" not in term.kwargs:
                weights = {
                    w for node in trace.behind(term.argument(0, "outputs")) for _, w in node.weights
                }
                is_constant = term in trace.once(constants_of, backward)
                if not is_constant and not weights.isdisjoint(trace.intended_for(backward)):
                    yield DeadEnd(term, backward)


def plain_draws(trace: Trace) -> Iterator[DeadEnd]:
    """A `sample()` is the only way from the loss to weights that are to be trained."""
    draws = {term for term in trace.terms(Kind.METHOD) if term.name == "sample" and term.mode}
    for backward in _training(trace) if draws else ():
        for draw in draws.intersection(_feeding(list(backward.losses), _computes)):
            kinds = [trace.tensor(term).distribution for term in terms_in(draw.receiver)]
            has_rsample = _REPARAMETRIZED.issuperset(kinds)
            weights = _weights_behind(trace, draw) if kinds and has_rsample else set()
            is_trained = bool(weights & trace.intended_for(backward))
            if weights & trace.once(_starved) or (is_trained and _is_latent(trace, draw, backward)):
                yield DeadEnd(draw, backward)


def _is_latent(trace: Trace, draw: Term, backward: Backward) -> bool:
    """As in a VAE: the loss has its distribution's divergence, and no score of the draw."""
    parts = _feeding(list(backward.losses), lambda term: bool(term.mode))
    divergences = (t for t in parts if operation_name(t) == "kl_divergence")
    scores = (t for t in trace.terms(Kind.METHOD) if t.name == "log_prob")
    return any(t.argument(0) is draw.receiver for t in divergences) and not any(
        score.receiver is draw.receiver for score in scores
    )


def indices(trace: Trace) -> Iterator[DeadEnd]:
    """A whole term of a loss is counted on the results of `argmax`."""

    def passes(term: Term) -> bool:
        is_known = operation_of(term) is not None or term.kind is Kind.ITEM
        is_cut = effect_of(term) in (Effect.DETACH, Effect.COPY) or not term.mode
        return is_known and not is_cut and operation_name(term) != "argmax"

    for backward in _training(trace):
        for term in _feeding(list(idle_terms(trace, backward)), passes):
            is_index = operation_name(term) == "argmax" and term not in trace.once(
                constants_of, backward
            )
            if (
                is_index
                and term.mode
                and _weights_behind(trace, term) & trace.intended_for(backward)
            ):
                yield DeadEnd(term, backward)
                break


def empty_checkpoints(trace: Trace) -> Iterator[DeadEnd]:
    """A reentrant checkpoint gives no graph unless one of its inputs has one."""
    for term in trace.terms(Kind.EVENT):
        if not isinstance(term.event, Checkpointed) or not term.mode or not _training(trace):
            continue
        given = [trace.tensor(inner) for value in term.args for inner in terms_in(value)]
        if not given or not all(t.is_tensor and not t.sources and not t.weights for t in given):
            continue
        inside = {w for node in trace.nodes if node.context is term.event for _, w in node.weights}
        trained = {w for backward in trace.backwards for w in trace.trained_by(backward)}
        wanted = trace.intended_for(_training(trace)[0])
        is_seen = updates.sees_everything(trace) and not trace.unseen_hook
        if (
            is_seen
            and (inside & wanted) - trained
            and trace.is_plausible(term.guard, term.event.is_reentrant)
        ):
            yield DeadEnd(term, _training(trace)[0])


def thawed_under_no_grad(trace: Trace) -> Iterator[tuple[DeadEnd, modes.Switch]]:
    """A network is thawed or given to its optimizer by name, and runs only without gradients."""
    thaws = [
        term
        for term in trace.terms(Kind.METHOD, Kind.SET_ATTRIBUTE)
        if term.name in ("requires_grad_", "requires_grad")
        if not term.args or getattr(term.args[0], "value", None) is True
    ]
    thawed = {w for t in thaws if trace.is_plausible(t.guard) for w in trace.weights_given_to(t)}
    starved = trace.once(_starved) if trace.unrecorded else set()
    wanted = (thawed & starved).union(*(own for own in _listings(trace) if own <= starved))
    for backward in _training(trace) if wanted else ():
        for term in _feeding(
            list(backward.losses), lambda term: effect_of(term) is Effect.COMPUTES
        ):
            if trace.unrecorded.get(term, set()) & wanted and (switch := modes.switch_around(term)):
                yield DeadEnd(term, backward), switch
                break


def _listings(trace: Trace) -> list[set[Weight]]:
    """The weights of each `parameters()` that an optimizer is given."""
    optimizers = {use.optimizer.term for use in trace.gradient_uses if use.optimizer}
    by_call: dict[ast.AST, set[Weight]] = {}
    for listed in terms_among(value for made in optimizers for value in handed_to(made)):
        match listed.node:
            case ast.Call(ast.Attribute(owner, "parameters")):
                name, text = ast.unparse(owner), listed.frame.file.document.text
                if f"{name}.eval(" not in text or f"{name}.train(" in text:  # no fixed teacher
                    own = (*trace.tensor(listed).weights, *trace.network_weights(listed))
                    by_call.setdefault(listed.node, set()).update(weight for _, weight in own)
    return list(by_call.values())


def copies(trace: Trace) -> Iterator[DeadEnd]:
    """`autograd.grad` is asked about a network, and its loss goes only through a copy of it."""
    for query in trace.first_of_each(b for b in trace.backwards if b.is_query and b.inputs):
        wanted = {w.term for w in query.inputs or () if isinstance(w, Weight) and w.is_network}
        if (
            not wanted
            or query.reach
            or "allow_unused" in query.term.kwargs
            or len(query.term.args) > 3
        ):
            continue
        run = (
            w.term
            for node in trace.behind(query.term.argument(0, "outputs"))
            for _, w in node.weights
        )
        for layer in run:
            if isinstance(layer.event, Copy) and getattr(layer.args[0], "origin", None) in wanted:
                yield DeadEnd(layer, query)
                break
