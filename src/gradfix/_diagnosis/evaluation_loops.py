"""Finds loops that evaluate a network with gradients on, and use none of the graphs."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.records import Execution, Frame
from gradfix._interp.values import Const, Kind, Term
from gradfix._torch import spellings
from gradfix._torch.terms import layer_name

_NEEDING_GRADIENTS = spellings.words(
    "backward grad requires_grad requires_grad_ grad_fn retain_grad register_hook enable_grad "
    "set_grad_enabled is_grad_enabled jacobian hessian"
)
_RUNNING = spellings.words("forward encode decode predict sample")


class Evaluation(NamedTuple):
    loop: Execution
    nodes: list[Node]
    is_unused: bool  # on every run of this loop
    is_whole_function: bool  # its function builds no graph that is used, either


def evaluations(trace: Trace) -> Iterator[Evaluation]:
    loops: dict[ast.stmt, list[Execution]] = {}
    for node in trace.nodes:
        if (
            _runs_network(node)
            and node not in trace.reached
            and (loop := _loop_around(trace, node.term))
        ):
            loops.setdefault(loop.node, st.every_run_of(trace, loop.node))
    for runs in loops.values():
        nodes = [node for node in trace.nodes if any(run.spans(node.term.time) for run in runs)]
        frames = [run.frame for run in runs]
        is_whole = frames[0].function is not None and _is_unused(trace, frames)
        yield Evaluation(runs[0], nodes, _is_unused(trace, runs), is_whole)


def _runs_network(node: Node) -> bool:
    """Unlike `net.get_embeddings()`, or a look at a parameter's name."""
    given = (*node.term.args, *node.term.kwargs.values())
    is_run = node.term.kind is not Kind.METHOD or node.term.name in _RUNNING
    return bool(node.layers) and is_run and not all(isinstance(value, Const) for value in given)


def _loop_around(trace: Trace, term: Term) -> Execution | None:
    for trip in term.trip.stack() if term.trip else ():
        loop = trip.loop.by
        if trip.loop.node is not loop.node or not isinstance(loop.node, ast.For | ast.While):
            continue
        if trace.once(_is_for_evaluation, loop.node, st.scope_node(loop.frame)):
            return loop
    return None


def _is_for_evaluation(_: Trace, loop: ast.For | ast.While, scope: ast.AST) -> bool:
    """An `.eval()` stands right above it, or it marks its batches as volatile."""
    keywords = (node for node in syntax.walk(loop) if isinstance(node, ast.keyword))
    if any(k.arg == "volatile" and getattr(k.value, "value", None) is True for k in keywords):
        return not any(isinstance(s, ast.For) and "volatile" in ast.unparse(s) for s in loop.body)
    if "eval" not in syntax.called_names(scope):
        return False
    holders = (node for node in syntax.walk(scope) if isinstance(getattr(node, "body", None), list))
    block = next((b for node in holders for b in syntax.blocks_of(node) if loop in b), [loop])
    for statement in reversed(block[: block.index(loop)]):
        called = syntax.called_names(statement)
        if isinstance(statement, (*syntax.FUNCTIONS, ast.ClassDef)):
            continue
        if not called.isdisjoint({"train", "backward", "step"}):
            return False
        if "eval" in called:
            return True
    return False


def _is_unused(trace: Trace, stretches: Sequence[Execution | Frame]) -> bool:
    def is_inside(time: int) -> bool:
        return any(stretch.spans(time) for stretch in stretches)

    nodes = [node for node in trace.nodes if is_inside(node.term.time)]
    if trace.gap or any(node in trace.reached or node.is_watched for node in nodes):
        return False
    if any(node in trace.escapes and not _is_only_passed_on(trace, node) for node in nodes):
        return False
    if any(is_inside(term.time) for term in trace.skipped_calls):
        return False
    statements = {e.node for e in trace.executions if is_inside(e.start) and e.outer is None}
    statements.update(s.node for s in stretches if isinstance(s, Execution))
    is_plain = all(_NEEDING_GRADIENTS.isdisjoint(syntax.mentioned_names(s)) for s in statements)
    return (
        is_plain
        and not trace.unseen_hook
        and not any(is_inside(u.term.time) for u in trace.gradient_uses if u.updates)
    )


def _is_only_passed_on(trace: Trace, node: Node) -> bool:
    """To an unknown call that is guessed to compute, as a metric does."""
    return trace.escapes[node] in trace.guesses.relied_on and trace.guesses.are_allowed


def takes_fast_path(nodes: Sequence[Node]) -> bool:
    """Without gradients, these layers run other kernels in evaluation, which round differently."""
    names = (layer_name(weight.term) for node in nodes for _, weight in node.layers)
    return any(name.startswith(("Transformer", "MultiheadAttention", "LSTM")) for name in names)
