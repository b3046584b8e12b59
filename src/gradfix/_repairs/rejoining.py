"""Undoes the cuts that keep a value from the weights that it should train."""

from __future__ import annotations

import ast

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.severed import cut_value
from gradfix._diagnosis.stranded import Stranded
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import NONE, Kind, Seq, Term, Value, options_of, terms_among, terms_in
from gradfix._repairs import obstacles
from gradfix._rewrite.edits import Carried, Edit, Insert, Relocate, Remove, Replace, Side, Unwrap
from gradfix._source.span import Span
from gradfix._torch.terms import operation_name, operation_of


def rejoining(trace: Trace, stranded: Stranded) -> tuple[Edit, ...] | None:
    terms = [*stranded.cuts, *stranded.wraps]
    undone = [_undo_or_remove(term, terms) for term in terms if term.mode]
    unblocked = out_of_no_grad(trace, [term for term in terms if not term.mode])
    if None in undone or unblocked is None:
        return None
    # Once the loss has a graph again, assigning to its `requires_grad` raises.
    forced = [
        Remove(st.span_at(term.by))
        for term in trace.log
        if term.kind is Kind.SET_ATTRIBUTE and term.name == "requires_grad"
        if any(term.receiver in backward.losses for backward in trace.backwards)
    ]
    return tuple(dict.fromkeys((*filter(None, undone), *unblocked, *forced)))


def with_fresh_graph(trace: Trace, stranded: Stranded) -> tuple[Edit, ...] | None:
    """Where the cut hides that a value from before a loop serves every trip of it."""
    edits, cut = rejoining(trace, stranded), stranded.cuts[0]
    if edits is None or len(stranded.cuts) > 1 or cut.trip is None or not cut.mode:
        return None
    nodes = sorted(trace.behind(cut_value(cut)), key=lambda node: node.order)
    makers = list(dict.fromkeys(st.in_frame(node.term.by, cut.frame) for node in nodes))
    chosen = [maker for maker in makers if maker and isinstance(maker.node, ast.Assign)]
    if not chosen or len(chosen) < len(makers) or chosen[-1].end > cut.trip.loop.trips[0].start:
        return None
    if any(
        obstacles.is_in_the_way(trace, maker, chosen, cut.by)
        or obstacles.draws_a_batch(trace, maker)
        for maker in chosen
    ):
        return None
    copies = tuple(Carried(st.span_at(maker), copy=True) for maker in chosen)
    return (Relocate(st.span_at(cut.by), "before", copies), *edits)


def with_cut_copy(trace: Trace, stranded: Stranded, backward: Backward) -> tuple[Edit, ...] | None:
    """Where a later loss shares the value, and it is that loss which needs the cut."""
    edits, maker = rejoining(trace, stranded), stranded.cuts[0].by
    if edits is None or len(stranded.cuts) > 1 or not isinstance(maker.node, ast.Assign):
        return None
    readers = [reader for write in maker.writes for _, reader in write.readers]
    later = [r for r in readers if r.start > backward.term.time and r.node in st.block_of(maker)]
    if not later or maker.node.lineno != maker.node.end_lineno:
        return None
    first = min(later, key=lambda reader: reader.start)
    if obstacles.is_in_the_way(trace, maker, [maker], first):
        return None
    return (*edits, Insert(st.span_at(first), "before", maker.frame.file.text_of(maker.node)))


def _undo_or_remove(cut: Term, others: list[Term]) -> Edit | None:
    """A statement that would be left as `loss = loss` goes."""
    edit, statement = undo(cut), cut.by.node
    is_alone = all(other.node is cut.node for other in others if other.by.node is statement)
    if isinstance(edit, Unwrap) and not edit.suffix and is_alone:
        match statement:
            case ast.Assign([ast.Name(name)], value) if value is cut.node:
                names = (node for node in syntax.walk(value) if isinstance(node, ast.Name))
                if any(n.id == name and Span.of(edit.keep.path, n) == edit.keep for n in names):
                    return Remove(st.span_at(cut.by))
    return edit


def out_of_no_grad(trace: Trace, terms: list[Term]) -> list[Edit] | None:
    """Move the statements that the loss needs out of the `with` block that holds them."""
    if not terms:
        return []
    inside = [
        next((e for caller in term.by.stack() for e in caller.nesting() if _is_in_block(e)), None)
        for term in terms
    ]
    statements = {e.node: e for e in inside if e is not None}
    blocks = {e.outer.node: e.outer for e in statements.values() if e.outer}
    if None in inside or len(blocks) != 1:
        return None
    (block,) = blocks.values()
    assert isinstance(block.node, ast.With)
    body, path = block.node.body, block.frame.file.path
    positions = [body.index(statement) for statement in statements]
    # Others that run a network, such as the one for a target, must stay without a graph.
    staying = {
        e.node for run in trace.unrecorded for caller in run.by.stack() for e in caller.nesting()
    }
    ends: dict[Side, list[ast.stmt]] = {
        "before": body[: max(positions) + 1],
        "after": body[min(positions) :],
    }
    for side, part in ends.items():
        if staying.isdisjoint(node for node in part if node not in statements):
            moved = tuple(Carried(Span.of(path, node), copy=False) for node in part)
            if part == body:  # what stands above the block, and its comments, stay above
                return [Relocate(st.span_at(block), "after", moved), Remove(st.span_at(block))]
            return [Relocate(st.span_at(block), side, moved)]
    return None


def _is_in_block(execution: Execution) -> bool:
    outer = execution.outer.node if execution.outer else None
    return (
        isinstance(outer, ast.With)
        and len(outer.items) == 1
        and "no_grad" in ast.unparse(outer.items[0])
    )


def undo(cut: Term) -> Unwrap | Replace | None:
    """The edit that leaves the value of a cut as it was."""
    node = cut.node
    if isinstance(node, ast.Attribute):
        kept = node.value
    elif (
        isinstance(node, ast.Call)
        and cut.kind is Kind.METHOD
        and isinstance(node.func, ast.Attribute)
    ):
        kept = node.func.value
    elif isinstance(node, ast.Call) and node.args:
        kept = node.args[0]
    else:
        return None
    file = cut.frame.file
    moves = [k for k in getattr(node, "keywords", ()) if k.arg in ("device", "dtype")]
    given = ", ".join(
        f"{k.arg}={file.text_of(k.value)}" if len(moves) > 1 else file.text_of(k.value)
        for k in moves
    )
    suffix = f".to({given})" if moves else ""
    options = [option for _, option in options_of(cut_value(cut) or NONE)]
    if all(isinstance(option, Term) for option in options):
        return Unwrap(span_of(cut), Span.of(file.path, kept), suffix)
    is_torch = isinstance(node, ast.Call) and syntax.root_name(node.func) == "torch"
    if not is_torch or not all(map(_is_flat_list, options)):
        return None
    if not all(_is_scalar(item) for option in options for item in terms_in(option)):
        suffix = f".flatten(){suffix}"  # `torch.tensor` took each item for a number
    elif isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
        return Replace(Span.of(file.path, node.func), "torch.stack")
    return Replace(span_of(cut), f"torch.stack({file.text_of(kept)}){suffix}")


def _is_flat_list(value: Value) -> bool:
    return isinstance(value, Seq) and all(isinstance(item, Term) for _, item in value.entries)


def _is_scalar(term: Term, depth: int = 6) -> bool:
    name, given = operation_name(term).lower(), terms_among((term.receiver, *term.args))
    if term.kind in (Kind.OPERATOR, Kind.UPDATE) or name in ("item", "detach"):
        return depth > 0 and all(_is_scalar(part, depth - 1) for part in given)
    if name in ("mean", "sum", "norm"):
        return not term.kwargs and len(term.args) == (term.kind is Kind.CALL)
    is_loss = operation_of(term) is not None and (name.endswith("loss") or "entropy" in name)
    made = term.receiver.origin if isinstance(term.receiver, Term) else term
    return is_loss and "reduction" not in {*term.kwargs, *made.kwargs}
