"""Which of the calls that PyTorch refuses are sure enough to report."""

from __future__ import annotations

import ast

from gradfix._autograd.graph import Node, Refusal, Refused
from gradfix._autograd.trace import Trace, is_network_frame
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.severed import ingredients
from gradfix._interp import syntax
from gradfix._interp.values import Const, Kind, Term, dotted_name
from gradfix._torch.terms import operation_name, operation_of

_ASKING = frozenset({"requires_grad", "grad_fn", "is_leaf", "is_grad_enabled"})
_CASTS = frozenset({"to", "type", "type_as", "cpu", "cuda", "float", "contiguous", "as_tensor"})


def refused(trace: Trace, kind: Refused) -> dict[ast.AST, list[Refusal]]:
    """By the expression or statement that raises."""
    found: dict[ast.AST, list[Refusal]] = {}
    if trace.is_open and not trace.backwards:  # its callers may turn gradients off
        return found
    for refusal in trace.refusals:
        if refusal.kind is kind and _is_certain(trace, refusal):
            needs_graph = kind is not Refused.WRITE_TO_LEAF and refusal.weight is None
            if not needs_graph or has_evident_graph(trace, refusal.nodes[0]):
                found.setdefault(refusal.term.node, []).append(refusal)
    return found


def _is_certain(trace: Trace, refusal: Refusal) -> bool:
    """Which value comes here may hang on a test of its type, which is not always understood."""
    term, guards = refusal.term, trace.guards
    is_sometimes = bool(guards.plausible(guards.without(term.guard, refusal.guard)))
    if refusal.kind is Refused.EXPORT and is_sometimes and term.kind is Kind.CALL:
        return False
    return not is_asked_first(term, is_in_reach=is_sometimes) and trace.can_happen(refusal.guard)


def is_asked_first(term: Term, *, is_in_reach: bool = False) -> bool:
    """Whether the program tests for a graph, or catches the error, on its way to this call."""
    around = [e.node for caller in term.by.stack() for e in caller.nesting()]
    if any(isinstance(node, ast.Try) and node.handlers for node in around[:2]):
        return True
    frames = list(term.frame.stack())
    frames = frames if is_in_reach else [frame for frame in frames[:1] if frame.function]
    nodes = [*around, *syntax.walk(term.by.node)]
    nodes += (node for frame in frames for node in syntax.walk(st.scope_node(frame)))
    tests = (node.test for node in nodes if isinstance(node, ast.If | ast.IfExp))
    return any(not _ASKING.isdisjoint(syntax.mentioned_names(test)) for test in tests)


def has_evident_graph(trace: Trace, node: Node) -> bool:
    """Whether known operations lead from it to a weight. Unseen code may well have detached."""
    waiting, seen = [node], {node}
    while waiting:
        node = waiting.pop()
        if node.may_keep or node.is_foreign or node.term.kind in (Kind.SKIPPED, Kind.ATTRIBUTE):
            continue
        if node.is_opaque and node.term.kind is Kind.METHOD and node.term.name != "forward":
            continue
        weights = (weight for guard, weight in node.weights if trace.is_plausible(guard))
        if any(weight.owners or not node.is_opaque for weight in weights):
            return True
        parents = [edge.node for edge in node.parents if trace.is_plausible(edge.guard)]
        waiting += (parent for parent in parents if parent not in seen)
        seen.update(parents)
    return False


def is_update(trace: Trace, write: Refusal) -> bool:
    """Whether it updates or initialises, and is no step of a forward pass."""
    term = write.term
    if any(is_network_frame(frame) for frame in term.frame.stack()):
        return False
    behind = trace.behind_nodes(write.nodes)
    if any(node.layers or any(node.term is b.term for b in trace.backwards) for node in behind):
        return False
    trips = [
        t
        for t in (term.trip.stack() if term.trip else ())
        if any(t.spans(b.term.time) for b in trace.backwards)
    ]
    start = trips[0].start if trips else 0
    is_after_pass = any(
        start < b.term.time < term.time and not b.creates_graph for b in trace.backwards
    )
    return is_after_pass or not (trips or write.nodes or write.reads_weights)


def is_computed(trace: Trace, given: Refusal) -> bool:
    """A cast that has nothing to do gives back the leaf itself, and lists can be added too."""
    node, subject = given.nodes[0], given.subject
    operands = subject.args if subject.name == "add" else ()
    if not all(
        isinstance(v, Const) or (isinstance(v, Term) and trace.tensor(v).is_tensor)
        for v in operands
    ):
        return False
    if node.is_watched:  # torch lets one through that retains its gradient
        return False
    return is_more_than_a_cast(node)


def is_more_than_a_cast(node: Node) -> bool:
    while operation_name(node.term) in _CASTS and node.parents:
        node = node.parents[0].node
    return operation_name(node.term) not in _CASTS


def feeds_a_loss(trace: Trace, term: Term) -> bool:
    """By arithmetic alone, unlike an action that goes to an environment."""
    return term in trace.once(_arithmetic_behind_losses)


def _arithmetic_behind_losses(trace: Trace) -> set[Term]:
    return ingredients(trace.backwards, through=_is_arithmetic)


def _is_arithmetic(term: Term) -> bool:
    is_numpy = dotted_name(term.receiver).startswith(("numpy.", "torch.from_numpy"))
    return is_numpy or operation_of(term) is not None or term.kind is Kind.ITEM
