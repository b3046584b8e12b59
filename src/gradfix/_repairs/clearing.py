"""Where to clear the gradients that a step should not get."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._autograd.graph import Backward, GradientUse
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.values import Kind
from gradfix._repairs.postponing import optimizer_text
from gradfix._rewrite.edits import Insert


def clears_for(trace: Trace, step: GradientUse, own: Backward) -> Iterator[tuple[Insert, ...]]:
    """Before the step's own first backward or, where gradients accumulate, after the step."""
    statement = step.term.by
    if step.optimizer is None:
        yield from _by_hand(trace, step)
        return
    name = optimizer_text(step)
    if name is None:
        return
    start = st.in_frame(own.term.by, statement.frame)
    together = st.side_by_side([start, statement]) if start else None
    if together and together[0] is not together[1]:
        yield (Insert(st.span_at(together[0]), "before", f"{name}.zero_grad()"),)
    yield (Insert(st.span_at(statement), "after", f"{name}.zero_grad()"),)


def _by_hand(trace: Trace, step: GradientUse) -> Iterator[tuple[Insert, ...]]:
    block = st.block_of(step.term.by)
    reads = [
        s.term
        for s in trace.gradient_uses
        if s.optimizer is None and s.updates and s.term.by.node in block
    ]
    last = max(reads, key=lambda term: term.node.lineno).by
    names = dict.fromkeys(
        term.frame.file.text_of(term.node)
        for term in reads
        if term.kind is Kind.ATTRIBUTE
        and isinstance(term.node, ast.expr)
        and syntax.is_path(term.node)
    )
    if names:
        yield tuple(Insert(st.span_at(last), "after", f"{name}.zero_()") for name in names)
