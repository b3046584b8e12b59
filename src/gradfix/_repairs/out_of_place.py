"""Ways to keep an in-place operation off a tensor that autograd has saved."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Write
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.records import Binding, Execution
from gradfix._interp.values import Const, Kind, Term, dotted_name
from gradfix._rewrite.edits import (
    Carried,
    DropArgument,
    Edit,
    Insert,
    OutOfPlace,
    Relocate,
    Replace,
    Suffix,
)
from gradfix._source.project import SourceFile
from gradfix._source.span import Span
from gradfix._torch import operations
from gradfix._torch.terms import constructor_of, option_of


class Remedy(NamedTuple):
    description: str
    edit: Edit
    risk: str | None = None


def remedies(
    trace: Trace, change: Write, backward: Backward, *, changes_weights: bool
) -> Iterator[Remedy]:
    write = change.term
    readers = list(_later_reads(trace, change))
    own = {binding for _, binding in write.by.reads}
    if not changes_weights:
        is_shared = any(binding not in own for _, binding in readers)
        risk = "other code that reads this tensor no longer sees the change" if is_shared else None
        yield from (remedy._replace(risk=risk) for remedy in _rewritten(write))
    frame = st.common_frame([write.by, backward.term.by])
    pair = [st.in_frame(term.by, frame) for term in (write, backward.term)] if frame else []
    together = st.side_by_side([execution for execution in pair if execution]) if pair else None
    if together and together[0].trip is together[1].trip and together[0].start < together[1].start:
        moved = Carried(st.span_at(together[0]), copy=False)
        edit = Relocate(st.span_at(together[1]), "after", (moved,))
        is_read = any(reader.start < together[1].start for reader, _ in readers)
        risk = "code on the way then reads the tensor before the change" if is_read else None
        yield Remedy("Make the change after the backward pass", edit, risk)


def _later_reads(trace: Trace, change: Write) -> Iterator[tuple[Execution, Binding]]:
    """Of names that stood for the tensor, or for a view of it, before it was changed."""
    write = change.term
    end = write.trip.end if write.trip else write.by.frame.end
    for reader in st.during(trace, write.by.end + 1, end):
        for _, binding in reader.reads:
            value = binding.value
            is_older = binding.time < write.time
            if is_older and isinstance(value, Term) and change in trace.tensor(value).writes:
                yield reader, binding


def cloned_result(saver: Term) -> Remedy | None:
    """All that is done to the result, under any name, is then done to the clone."""
    statement = saver.by.node
    if not isinstance(statement, ast.Assign) or statement.value is not saver.node:
        return None
    edit = Suffix(Span.of(saver.frame.file.path, saver.node), ".clone()")
    return Remedy("Go on with a clone", edit)


def cloned_input(trace: Trace, saver: Term, writes: Sequence[Write]) -> Remedy | None:
    """The operation saves a copy, and all other code goes on with the tensor that is changed."""
    changed = [
        node
        for node, value in saver.operands
        if isinstance(value, Term) and all(w in trace.tensor(value).writes for w in writes)
    ]
    if len(changed) != 1 or any(write.term.node is saver.node for write in writes):
        return None
    file, function = saver.frame.file, saver.frame.function
    if function is not None and syntax.last_name(changed[0]) in syntax.defaults(function.node):
        return None  # other callers may leave it a number, or None
    given = (
        v
        for term in trace.log
        if term.node is saver.node
        for n, v in term.operands
        if n is changed[0]
    )
    if any(ports.nesting_of(trace, value) != () for value in given):
        return None
    edit = Suffix(Span.of(file.path, changed[0]), ".clone()")
    return Remedy(f"Compute with a clone of `{file.text_of(changed[0])}`", edit)


def _rewritten(write: Term) -> Iterator[Remedy]:
    file, node, statement = write.frame.file, write.node, write.by.node
    if write.kind is Kind.CALL:
        owner = write if dotted_name(write.receiver) else write.receiver
        if isinstance(owner, Term) and (drop := _without_flag(constructor_of(owner))):
            yield Remedy("Drop `inplace=True`", drop)
        return
    target = node.target if isinstance(node, ast.AugAssign) else node
    # What a dict or a list holds is a tensor of its own, not a slice of one.
    is_entry = write.kind is Kind.UPDATE and getattr(write.receiver, "node", target) is not target
    if isinstance(target, ast.Subscript) and not is_entry:
        if syntax.is_path(target.value):
            name = file.text_of(target.value)
            edit = Insert(st.span_at(write.by), "before", f"{name} = {name}.clone()")
            yield Remedy(f"Write into a clone of `{name}`", edit)
    elif isinstance(node, ast.AugAssign):
        yield Remedy("Use the out-of-place form", OutOfPlace(st.span_at(write.by)))
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        receiver = node.func.value
        is_statement = isinstance(statement, ast.Expr) and statement.value is node
        fresh = _out_of_place(file, node, file.text_of(receiver))
        if is_statement and syntax.is_path(receiver):
            assignment = f"{file.text_of(receiver)} = {fresh}"
            yield Remedy("Use the out-of-place form", Replace(st.span_at(write.by), assignment))
        elif not isinstance(statement, ast.Expr) or not _is_chain(statement.value, node):
            is_twin = fresh.startswith(f"{file.text_of(receiver)}.{node.func.attr[:-1]}(")
            if is_twin and node.lineno == node.end_lineno:
                yield Remedy("Use the out-of-place form", Replace(Span.of(file.path, node), fresh))
            yield Remedy("Work on a clone", Suffix(Span.of(file.path, receiver), ".clone()"))


def _is_chain(outer: ast.expr, call: ast.Call) -> bool:
    while outer is not call and isinstance(outer, ast.Call | ast.Attribute):
        outer = outer.func if isinstance(outer, ast.Call) else outer.value
    return outer is call


def _without_flag(maker: Term) -> DropArgument | None:
    call, path = maker.node, maker.frame.file.path
    flag = option_of(maker, "inplace") or (maker.args[-1] if maker.args else None)
    if not isinstance(call, ast.Call) or not isinstance(flag, Const):
        return None
    written = [node for node, value in maker.operands if value is flag]
    return DropArgument(Span.of(path, call), Span.of(path, written[0])) if written else None


def _out_of_place(file: SourceFile, call: ast.Call, receiver: str) -> str:
    method = syntax.last_name(call.func)
    given = [*map(file.text_of, call.args), *map(ast.unparse, call.keywords)]
    has_torch = any(
        isinstance(statement, ast.Import)
        and any(a.name == "torch" and not a.asname for a in statement.names)
        for statement in file.tree.body
    )
    if has_torch and method in ("fill_", "zero_"):
        maker = "full_like" if method == "fill_" else "zeros_like"
        return f"torch.{maker}({', '.join([receiver, *given])})"
    if operations.normalised(method) in operations.OVERWRITES or not operations.method(method):
        return f"{receiver}.clone().{method}({', '.join(given)})"
    return f"{receiver}.{method.removesuffix('_')}({', '.join(given)})"
