"""Finds a `.grad` that is used as a tensor while it is None, and why it is."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.modes import is_made_afresh
from gradfix._diagnosis.refusals import has_evident_graph, is_more_than_a_cast
from gradfix._diagnosis.severed import ingredients, inputs_of
from gradfix._diagnosis.updates import sees_everything
from gradfix._interp.values import Kind, Term, terms_among


class Absent(NamedTuple):
    read: Term
    tensor: Term
    nodes: list[Node]


def _needed(trace: Trace) -> set[Term]:
    return {t for user in trace.log for t in terms_among(_needed_as_tensors(user))}


def _needed_as_tensors(user: Term) -> tuple[Term | None, ...]:
    is_access = user.kind in (Kind.ATTRIBUTE, Kind.METHOD, Kind.ITEM, Kind.UPDATE)
    is_arithmetic = user.kind is Kind.OPERATOR and user.name in ("add", "sub", "mul", "truediv")
    values = (user.receiver,) if is_access else user.args if is_arithmetic else ()
    return tuple(value for value in values if isinstance(value, Term))


def _raises(trace: Trace, read: Term) -> bool:
    """If it is None: it is used as a tensor, and nothing tests for that."""
    if read not in trace.once(_needed) or isinstance(read.by.node, ast.If | ast.Try | ast.While):
        return False
    tests = (
        outer for outer in read.by.nesting() if not isinstance(outer.node, ast.For | ast.While)
    )
    if any(trace.is_plausible(outer.guard, read.guard ^ 1) for outer in tests):
        return False
    text = ast.unparse(st.scope_node(read.frame))
    return not re.search(r"grad is |try:", text) and trace.can_happen(read.guard)


def read_too_early(trace: Trace) -> Iterator[tuple[Term, Backward]]:
    """Each with the later pass that would fill it."""
    if trace.is_open or not sees_everything(trace):
        return
    for read, weights in trace.early_reads.items():
        later = (b for b in trace.backwards if b.term.time > read.time)
        filling = next((b for b in later if not weights.isdisjoint(b.weights)), None)
        if filling and _raises(trace, read):
            yield read, filling


def of_no_leaf(trace: Trace) -> list[Absent]:
    """One for each place that makes such a tensor."""
    return trace.once(_of_no_leaf)


def _of_no_leaf(trace: Trace) -> list[Absent]:
    if not trace.leafless_reads or not trace.backwards or not sees_everything(trace):
        return []
    if any(term.name == "grad" for term in trace.terms(Kind.SET_ATTRIBUTE)):
        return []
    asked = {target for backward in trace.backwards for target in backward.inputs or ()}
    found: dict[ast.AST, Absent] = {}
    for read, nodes in trace.leafless_reads.items():
        tensor = read.receiver
        if not isinstance(tensor, Term) or tensor.node in found or not asked.isdisjoint(nodes):
            continue
        if _is_evidently_no_leaf(trace, tensor, nodes) and _raises(trace, read):
            found[tensor.node] = Absent(read, tensor, nodes)
    return list(found.values())


def _is_evidently_no_leaf(trace: Trace, tensor: Term, nodes: list[Node]) -> bool:
    if _is_handed_on(trace, tensor):
        return False
    if not nodes:
        return is_made_afresh(tensor) or is_replacement(trace, tensor)
    guards = [guard for guard, _ in trace.tensor(tensor).sources]
    is_always = not trace.is_plausible(tensor.guard, *(guard ^ 1 for guard in guards))
    return is_always and all(
        has_evident_graph(trace, node) and is_more_than_a_cast(node) for node in nodes
    )


def _is_handed_on(trace: Trace, tensor: Term) -> bool:
    """Unseen code may have asked for its gradient."""
    return any(tensor in inputs_of(call) for call in trace.guesses.relied_on if call.is_statement)


def is_replacement(trace: Trace, tensor: Term) -> bool:
    """As in `w = w - rate * w.grad`, where `w` was a leaf."""
    match tensor.by.node:
        case ast.Assign([target], ast.BinOp(left, ast.Add() | ast.Sub(), step) as value):
            name = ast.unparse(target)
            is_update = name == ast.unparse(left) and f"{name}.grad" in ast.unparse(step)
            old = tensor.args[0] if is_update and value is tensor.node else None
            return isinstance(old, Term) and bool(trace.tensor(old).weights)
    return False


def is_meant_as_leaf(trace: Trace, tensor: Term, nodes: list[Node]) -> bool:
    """It takes a leaf's place, or is computed from one in the statement that makes that."""
    leaves = [weight for node in trace.behind_nodes(nodes) for _, weight in node.weights]
    is_new = bool(leaves) and all(leaf.term.by is tensor.by for leaf in leaves)
    return is_new or is_replacement(trace, tensor)


def is_shared(trace: Trace, replacement: Term) -> bool:
    """Whether the leaf that it replaces has an optimizer, or was made under another name."""
    assert isinstance(replacement.node, ast.BinOp)
    name, old = ast.unparse(replacement.node.left), replacement.args[0]
    leaves = [leaf for term in terms_among([old]) for _, leaf in trace.tensor(term).weights]
    return any(leaf.owners or name not in map(st.label_of, leaf.term.by.writes) for leaf in leaves)


def feeds_several_passes(trace: Trace, tensor: Term) -> bool:
    """Its `.grad` would then add them up."""
    return sum(not b.is_query and tensor in ingredients([b]) for b in trace.backwards) > 1


def is_cleared_by_hand(replacement: Term) -> bool:
    assert isinstance(replacement.node, ast.BinOp)
    name = re.escape(ast.unparse(replacement.node.left))
    text = ast.unparse(st.scope_node(replacement.frame))
    return re.search(rf"\b{name}\.grad(\.data)?(\.zero_\(| = None)", text) is not None


def dropped_updates(trace: Trace) -> Iterator[Term]:
    """The new value of a parameter goes into a loop's variable, which nothing reads."""
    seen: set[ast.AST] = set()
    for read in (use.term for use in trace.gradient_uses if use.optimizer is None):
        statement = read.by
        loop = statement.trip.loop.node if statement.trip else None
        if statement.node in seen or not isinstance(loop, ast.For) or len(statement.writes) != 1:
            continue
        seen.add(statement.node)
        (write,) = statement.writes
        variables = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
        is_dropped = st.label_of(write) in variables and not any(
            other.readers for run in st.every_run_of(trace, statement.node) for other in run.writes
        )
        if is_dropped and isinstance(write.value, Term) and is_replacement(trace, write.value):
            yield write.value


def asked_too_late(trace: Trace) -> Iterator[tuple[Term, Term, Backward]]:
    """A tensor asks for gradients after the forward pass: the request, that use, and the pass."""
    wanted = {
        w for read, weights in trace.early_reads.items() for w in weights if _raises(trace, read)
    }
    for backward in trace.first_of_each(trace.backwards) if sees_everything(trace) else ():
        allows_unused = "allow_unused" in backward.term.kwargs
        asked = backward.inputs if backward.is_query and not allows_unused else None
        for leaf in trace.weights:
            request = leaf.term
            if request.name not in ("requires_grad", "requires_grad_") or leaf in backward.weights:
                continue
            if leaf not in (asked or (() if backward.is_query else wanted)):
                continue
            uses = [t for t in ingredients([backward]) if request.receiver in [*inputs_of(t)]]
            if uses and max(use.time for use in uses) < request.time < backward.term.time:
                yield request, min(uses, key=lambda use: use.time), backward
