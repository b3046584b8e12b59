"""Turns two backward passes into one, on the sum of their losses."""

from __future__ import annotations

import ast

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._rewrite.edits import Edit, Remove, Replace
from gradfix._source.span import Span

_SUMMANDS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)


def summed(trace: Trace, first: Backward, second: Backward) -> tuple[Edit, ...] | None:
    early, late, file = first.term.by, second.term.by, second.term.frame.file
    one, other = _loss(first), _loss(second)
    block = st.block_of(late)
    is_beside = early.node in block and early.node is not late.node and early.trip is late.trip
    if one is None or other is None or not is_beside or early.frame is not late.frame:
        return None
    is_next = block.index(late.node) == block.index(early.node) + 1
    if not is_next and not (isinstance(one, ast.Name) and _can_wait(trace, one, first, second)):
        return None
    total = f"{file.text_of(one)} + {file.text_of(other)}"
    return Remove(st.span_at(early)), Replace(Span.of(file.path, other), total)


def _loss(backward: Backward) -> ast.expr | None:
    """Of a statement that does nothing but go backward, with no options."""
    call, statement = backward.term.node, backward.term.by.node
    if backward.is_query or getattr(statement, "value", None) is not call:
        return None
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(loss, "backward"), [], [])):
            pass
        case ast.Expr(ast.Call(_, [loss], [])) if backward.term.args[0] in backward.losses:
            pass
        case _:
            return None
    is_summand = isinstance(loss, _SUMMANDS) or isinstance(getattr(loss, "op", None), _ARITHMETIC)
    return loss if is_summand and loss.lineno == loss.end_lineno else None


def _can_wait(trace: Trace, loss: ast.Name, first: Backward, second: Backward) -> bool:
    """Whether nothing between the two rebinds the loss, leaves the block or touches gradients."""
    start, end = first.term.by.end, second.term.by.start
    events = [use.term for use in trace.gradient_uses] + [clear.term for clear in trace.clears]
    events += [backward.term for backward in trace.backwards]
    between = st.during(trace, start + 1, end - 1)
    return (
        first.guard == second.guard
        and not any(start < term.time < end for term in events)
        and not any(st.label_of(b) == loss.id for e in between for b in e.writes)
    )
