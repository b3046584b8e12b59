"""Moves one call of an update to where it belongs, among the statements of one block."""

from __future__ import annotations

import ast

from gradfix._diagnosis import statements as st
from gradfix._diagnosis.clips import Clip
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Term
from gradfix._rewrite.edits import Carried, Edit, Insert, Relocate, Side
from gradfix._source.span import Span


def side_by_side(one: Term, other: Term) -> tuple[Execution, Execution] | None:
    frame = st.common_frame([one.by, other.by])
    own = [e for term in (one, other) if frame and (e := st.in_frame(term.by, frame))]
    together = st.side_by_side(own) if own else None
    is_apart = together is not None and together[0].node is not together[1].node
    return (together[0], together[1]) if together and is_apart else None


def moved(call: Term, side: Side, anchor: Term) -> tuple[Edit, ...]:
    """With the `if` round it, if it stands alone there."""
    pair = side_by_side(call, anchor)
    if pair is None or not _holds_only(pair[0].node, call.by.node):
        return ()
    statement, target = pair
    block = st.block_of(statement)
    first, last = sorted((block.index(statement.node), block.index(target.node)))
    passed = [node for node in block[first : last + 1] if node is not statement.node]
    written = {name for node in passed for name in syntax.defined_names(node)}
    if not written.isdisjoint(syntax.loaded_names(statement.node)):
        return ()
    return (Relocate(st.span_at(target), side, (Carried(st.span_at(statement), copy=False),)),)


def _holds_only(outer: ast.stmt, inner: ast.stmt) -> bool:
    is_alone = isinstance(outer, ast.If) and outer.body == [inner] and not outer.orelse
    return isinstance(inner, ast.Expr) and (outer is inner or is_alone)


def added(code: str, side: Side, anchor: Term, beside: Term) -> tuple[Edit, ...]:
    """Next to the anchor, in the block that it shares with another call of the update."""
    pair = side_by_side(anchor, beside)
    is_local = pair is not None and pair[0].frame is beside.frame
    return (Insert(st.span_at(pair[0]), side, code),) if pair and is_local else ()


def into_branch(call: Term, step: Term) -> tuple[Edit, ...]:
    if not isinstance(call.by.node, ast.Expr):
        return ()
    last = st.block_of(step.by)[-1]
    at = (
        st.span_at(step.by)
        if not isinstance(last, ast.Expr)
        else Span.of(step.frame.file.path, last)
    )
    return (Relocate(at, "after", (Carried(st.span_at(call.by), copy=False),)),)


def unscaled(clip: Clip) -> tuple[Edit, ...]:
    """Only where the step surely follows: a second `unscale_` before it would raise."""
    step, pair = clip.step.term, side_by_side(clip.term, clip.step.term)
    if pair is None or pair[1] is not step.by or len(step.operands) != 2:
        return ()
    scaler, optimizer = (step.frame.file.text_of(node) for node, _ in step.operands)
    return (Insert(st.span_at(pair[0]), "before", f"{scaler}.unscale_({optimizer})"),)
