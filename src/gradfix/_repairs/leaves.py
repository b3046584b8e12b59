"""Edits for leaves: writing into one, and making one."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from gradfix._autograd.graph import Refusal
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.values import Kind, Term
from gradfix._repairs.naming import spelling
from gradfix._rewrite.edits import Detach, DropArgument, Edit, Enclose, OutOfPlace, Replace, Suffix
from gradfix._source.span import Span


def in_rows(writes: Sequence[Refusal]) -> Iterator[list[Refusal]]:
    """Updates in one statement, or in statements that follow each other, belong together."""
    row: list[Refusal] = []
    for write in writes:
        if row and not _follows(row[-1], write):
            yield row
            row = []
        row.append(write)
    if row:
        yield row


def _follows(earlier: Refusal, later: Refusal) -> bool:
    block, nodes = st.block_of(earlier.term.by), (earlier.term.by.node, later.term.by.node)
    is_next = nodes[1] in block and 0 <= block.index(nodes[1]) - block.index(nodes[0]) <= 1
    return is_next and all(write.is_trained or not write.nodes for write in (earlier, later))


def unrecorded(row: Sequence[Refusal]) -> tuple[Edit, ...]:
    """Only for statements that do nothing but write: a result would lose its graph."""
    statements = [write.term.by for write in row]
    if not all(_only_writes(write.term) for write in row):
        return ()
    file = statements[0].frame.file
    if no_grad := spelling(file, "torch.no_grad"):
        return (Enclose(st.span_at(statements[0]), st.span_at(statements[-1]), f"{no_grad}()"),)
    calls = [getattr(write.term.node, "func", None) for write in row]
    receivers = [call.value for call in calls if isinstance(call, ast.Attribute)]
    edits = [
        Suffix(Span.of(file.path, node), ".data") for node in receivers if syntax.is_path(node)
    ]
    return tuple(edits) if len(edits) == len(row) else ()


def _only_writes(term: Term) -> bool:
    statement = term.by.node
    if isinstance(statement, ast.Assign):
        return term.kind is Kind.SET_ITEM and len(statement.targets) == 1
    if isinstance(statement, ast.AugAssign):
        return term.kind in (Kind.UPDATE, Kind.SET_ITEM)
    call = statement.value if isinstance(statement, ast.Expr) else None
    while isinstance(call, ast.Call) and call is not term.node:  # as in `p.mul_(a).add_(b)`
        call = getattr(call.func, "value", None)
    return call is term.node


def out_of_place(write: Refusal) -> Edit | None:
    statement = write.term.by.node
    is_own = isinstance(statement, ast.AugAssign) and isinstance(statement.target, ast.Name)
    return OutOfPlace(st.span_at(write.term.by)) if is_own else None


def made_a_leaf(tensor: Term) -> tuple[Edit, ...]:
    """The statement that computes this tensor asks for gradients last."""
    statement, path = tensor.by.node, tensor.frame.file.path
    if not isinstance(statement, ast.Assign) or statement.value is not tensor.node:
        return ()
    value = Span.of(path, statement.value)
    flags = [
        DropArgument(Span.of(path, call), Span.of(path, keyword.value))
        for call in syntax.walk(statement.value)
        if isinstance(call, ast.Call)
        for keyword in call.keywords
        if keyword.arg == "requires_grad"
    ]
    has_other_graph = any(isinstance(binding.value, Term) for _, binding in tensor.by.reads)
    if len(flags) == 1 and not has_other_graph:
        return flags[0], Suffix(value, ".requires_grad_()")
    return (Detach(value, keep_grad=True),)


def updated_in_place(replacement: Term) -> tuple[Edit, ...]:
    """`w = w - step` becomes `w -= step`."""
    node, text_of = replacement.node, replacement.frame.file.text_of
    assert isinstance(node, ast.BinOp)
    if node.lineno != node.end_lineno:
        return ()
    target = text_of(node.left) + (".data" if replacement.mode else "")
    sign = "-" if isinstance(node.op, ast.Sub) else "+"
    return (Replace(st.span_at(replacement.by), f"{target} {sign}= {text_of(node.right)}"),)


def without_flag(leaf: Term) -> tuple[Edit, ...]:
    """A tensor that only holds results gets its graph from them."""
    path, keywords = leaf.frame.file.path, getattr(leaf.node, "keywords", ())
    flags = (keyword.value for keyword in keywords if keyword.arg == "requires_grad")
    return tuple(DropArgument(Span.of(path, leaf.node), Span.of(path, flag)) for flag in flags)
