"""Finds the operations that cut a value off from weights."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from gradfix._autograd.graph import Backward, Node, Weight
from gradfix._autograd.trace import Trace
from gradfix._interp.values import Kind, Seq, Term, Value, terms_in

_SEARCHED = 3_000
_LEAVING_TORCH = ("numpy", "tolist")  # as an action does on its way to an environment


def inputs_of(term: Term) -> Iterator[Term]:
    is_callee = term.kind is Kind.CALL
    for value in (*(() if is_callee else (term.receiver,)), *term.args, *term.kwargs.values()):
        yield from terms_in(value)


def ingredients(
    backwards: Iterable[Backward], through: Callable[[Term], bool] = lambda term: True
) -> set[Term]:
    """All that these losses are computed from, with a graph or without."""
    waiting = [loss for backward in backwards for loss in backward.losses]
    found: set[Term] = set()
    while waiting:
        if (term := waiting.pop()) not in found:
            found.add(term)
            waiting += inputs_of(term) if through(term) else ()
    return found


def cut_value(cut: Term) -> Value | None:
    if not cut.mode:
        return Seq.of(*inputs_of(cut))
    return cut.argument(0, "data") if cut.kind is Kind.CALL else cut.receiver


def weights_behind(trace: Trace, cut: Term) -> set[Weight]:
    value = cut_value(cut)
    own = {weight for term in terms_in(value) for _, weight in trace.tensor(term).weights}
    behind = trace.behind(value)
    return own | {
        weight
        for node, reached in behind.items()
        for guard, weight in node.weights
        if trace.is_plausible(reached, guard)
    }


def cuts_behind(trace: Trace, terms: Iterable[Term], weights: set[Weight]) -> list[Term]:
    """The nearest cuts behind these values that stand between them and any of these weights."""
    found: list[Term] = []
    seen: set[Term] = set()
    waiting = list(terms)
    while waiting and len(seen) < _SEARCHED:
        term = waiting.pop()
        if term in seen or (term.kind is Kind.METHOD and term.name in _LEAVING_TORCH):
            continue
        seen.add(term)
        if term in trace.cuts and term.mode and weights_behind(trace, term) & weights:
            found.append(term)
        else:
            waiting += inputs_of(term)
    return sorted(found, key=lambda term: term.time)


def detaches_within(trace: Trace, backward: Backward, nodes: Collection[Node]) -> list[Term]:
    """Cuts on the inputs of these nodes, where a whole term of the loss is left with no way on."""
    intended, useful = trace.intended_for(backward), trace.useful_to(backward)
    stranded = [
        term
        for term in trace.loss_terms(backward)
        if not useful.intersection(trace.nodes_in(term))
        if not trace.behind(term).keys().isdisjoint(nodes)
    ]
    found = cuts_behind(trace, [node.term for node in nodes], intended)
    return (
        found if stranded else [cut for cut in found if _is_compared(trace, backward, cut, nodes)]
    )


def _is_compared(trace: Trace, backward: Backward, cut: Term, nodes: Collection[Node]) -> bool:
    """Whether the loss sets the output against its own attached input, as a reconstruction."""
    attached = set(trace.nodes_in(cut_value(cut)))
    return any(
        not node.layers and attached & parents and not parents.isdisjoint(nodes)
        for node in backward.reach
        for parents in [{edge.node for edge in node.parents}]
    )
