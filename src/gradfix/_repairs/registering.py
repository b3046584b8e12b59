"""Makes a weight one of its module's parameters, or of its optimizer's."""

from __future__ import annotations

import ast

from gradfix._autograd.graph import Optimizer
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.registration import items_of
from gradfix._interp import syntax
from gradfix._interp.records import Binding, Execution
from gradfix._interp.values import Seq, Table, Term
from gradfix._repairs.naming import spelling
from gradfix._rewrite.edits import (
    Carried,
    DropArgument,
    Edit,
    Relocate,
    Replace,
    Suffix,
    Surround,
    Unwrap,
)
from gradfix._source.span import Span
from gradfix._torch import modules
from gradfix._torch.terms import layer_name


def _value(field: Binding) -> tuple[ast.expr, Span]:
    assert isinstance(field.by.node, ast.Assign)
    return field.by.node.value, Span.of(field.by.frame.file.path, field.by.node.value)


def as_module_container(field: Binding) -> tuple[Edit, ...]:
    container, (node, at) = field.value, _value(field)
    assert isinstance(container, Seq | Table)
    is_dict = isinstance(container, Table)
    name = spelling(field.by.frame.file, f"torch.nn.Module{'Dict' if is_dict else 'List'}")
    are_modules = all(
        (isinstance(item, Term) and layer_name(item)) or modules.is_module(item)
        for item in items_of(container)
    )
    keys = container.keys.values() if isinstance(container, Table) else ()
    are_names = all(isinstance(getattr(key, "value", None), str) for key in keys)
    is_new = isinstance(node, ast.List | ast.Dict | ast.ListComp | ast.DictComp | ast.Tuple)
    is_new |= syntax.last_name(getattr(node, "func", node)) in ("list", "dict") and isinstance(
        node, ast.Call
    )
    if name is None or not (are_modules and are_names and is_new):
        return ()
    is_empty = isinstance(node, ast.List | ast.Dict) and len(syntax.walk(node)) <= 2
    is_empty &= not getattr(node, "elts", None)
    return (Replace(at, f"{name}()") if is_empty else Surround(at, name),)


def as_parameter(field: Binding) -> tuple[Edit, ...]:
    (node, at), file = _value(field), field.by.frame.file
    name = spelling(file, "torch.nn.Parameter")
    if name is None or not isinstance(node, ast.Call):
        return ()
    flags = [k.value for k in node.keywords if k.arg == "requires_grad"]
    is_plain = bool(flags) and getattr(flags[0], "value", None) is True
    dropped = [DropArgument(at, Span.of(file.path, flags[0]))] if is_plain else []
    if syntax.last_name(node.func) == "Variable" and is_plain:
        return Replace(Span.of(file.path, node.func), name), *dropped
    return (*dropped, Surround(at, name)) if is_plain or not flags else ()


def moved_first(move: Term) -> tuple[Edit, ...]:
    """`Parameter(x).to(device)` becomes `Parameter(x.to(device))`."""
    call, file = move.node, move.frame.file
    made = getattr(getattr(call, "func", None), "value", None)
    if not isinstance(made, ast.Call) or not made.args:
        return ()
    whole, own = file.text_of(call), file.text_of(made)
    suffix = whole.removeprefix(own)
    if not suffix.startswith(".") or "\n" in suffix:
        return ()
    return (
        Unwrap(Span.of(file.path, call), Span.of(file.path, made)),
        Suffix(Span.of(file.path, made.args[0]), suffix),
    )


def made_later(trace: Trace, optimizer: Optimizer, after: Execution) -> tuple[Edit, ...]:
    """If nothing between the two, such as a scheduler, has used the optimizer."""
    statement = optimizer.term.by
    anchor = st.in_frame(after, statement.frame)
    block = st.block_of(statement)
    anchor = next((e for e in anchor.nesting() if e.node in block), None) if anchor else None
    if (
        anchor is None
        or not isinstance(statement.node, ast.Assign)
        or anchor.start <= statement.start
    ):
        return ()
    passed = block[block.index(statement.node) + 1 : block.index(anchor.node) + 1]
    names = {syntax.last_name(target) for target in statement.node.targets}
    is_used = any(not names.isdisjoint(syntax.mentioned_names(node)) for node in passed)
    if is_used or any(statement.start < b.term.time < anchor.end for b in trace.backwards):
        return ()
    return (Relocate(st.span_at(anchor), "after", (Carried(st.span_at(statement), copy=False),)),)
