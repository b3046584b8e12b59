"""Turns gradients on or off for just the part that needs it."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradfix._diagnosis import statements as st
from gradfix._diagnosis.modes import Switch
from gradfix._interp import syntax
from gradfix._interp.records import Execution, Frame
from gradfix._interp.values import Term
from gradfix._repairs.naming import spelling
from gradfix._rewrite.edits import (
    Decorate,
    Edit,
    Enclose,
    Insert,
    RenameAttribute,
    Suffix,
    Undecorate,
)
from gradfix._source.span import Span


def enclosed(statements: Sequence[Execution], context: str) -> tuple[Edit, ...]:
    """From the first to the last of these, in the innermost block that holds them all."""
    frame = st.common_frame(statements)
    own = [e for statement in statements if frame and (e := st.in_frame(statement, frame))]
    together = st.side_by_side(own) if own else None
    header = spelling(frame.file, f"torch.{context}") if frame else None
    if not together or header is None:
        return ()
    first, *_, last = sorted([*together, together[0]], key=lambda e: e.node.lineno)
    block = st.block_of(first)
    inside = block[block.index(first.node) : block.index(last.node) + 1]
    if any(isinstance(n, ast.Yield | ast.YieldFrom) for s in inside for n in syntax.walk(s)):
        return ()  # the mode would hold in whatever consumes the generator
    return (Enclose(st.span_at(first), st.span_at(last), f"{header}()"),)


def decorated(frame: Frame, context: str) -> tuple[Edit, ...]:
    node, code = frame.function and frame.function.node, spelling(frame.file, f"torch.{context}")
    if not isinstance(node, ast.FunctionDef) or syntax.is_generator(node) or code is None:
        return ()
    return (Decorate(Span.of(frame.file.path, node), f"{code}()"),)


def asking_for_gradients(tensor: Term) -> tuple[Edit, ...]:
    statement = tensor.by.node
    if not isinstance(statement, ast.Assign) or statement.value is not tensor.node:
        return ()
    return (Suffix(Span.of(tensor.frame.file.path, tensor.node), ".requires_grad_()"),)


def retaining(tensor: Term, read: Term) -> tuple[Edit, ...]:
    """Only beside the read: elsewhere gradients may be off, and the call would raise."""
    match tensor.by.node:
        case ast.Assign([ast.Name(name)], value) if value is tensor.node:
            if read.by.node in st.block_of(tensor.by):
                return (Insert(st.span_at(tensor.by), "after", f"{name}.retain_grad()"),)
    return ()


def as_no_grad(switch: Switch) -> tuple[Edit, ...]:
    call = switch.node
    is_plain = isinstance(call, ast.Call) and not call.args and not call.keywords
    is_dotted = isinstance(getattr(call, "func", None), ast.Attribute)
    return (RenameAttribute(switch.at, "no_grad"),) if is_plain and is_dotted else ()


def turned_on(switch: Switch) -> tuple[Edit, ...]:
    """A decorator goes. What stands under a `with` may have other reasons to be there."""
    return (Undecorate(switch.function, switch.position),) if switch.function else ()
