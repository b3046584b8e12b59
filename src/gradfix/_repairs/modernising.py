"""Today's spelling for what PyTorch has removed."""

from __future__ import annotations

import ast

from gradfix._autograd.trace import span_of
from gradfix._interp.values import Term
from gradfix._repairs.naming import spelling
from gradfix._rewrite.edits import Edit, Replace, SetKeyword, Unwrap
from gradfix._source.span import Span


def as_item(index: Term) -> tuple[Edit, ...]:
    """`loss.data.cpu()[0]` becomes `loss.item()`."""
    assert isinstance(index.node, ast.Subscript)
    kept = index.node.value
    while True:
        match kept:
            case ast.Attribute(inner, "data") | ast.Call(ast.Attribute(inner, "cpu" | "numpy"), []):
                kept = inner
            case _:
                break
    is_value = kept is not index.node.value  # `loss[0]` had a graph, which a later loss may need
    path = index.frame.file.path
    return (Unwrap(span_of(index), Span.of(path, kept), ".item()" if is_value else ""),)


def as_scalar(made: Term) -> tuple[Edit, ...]:
    maker = spelling(made.frame.file, "torch.tensor")
    assert isinstance(made.node, ast.Call)
    (number,) = ast.literal_eval(made.node.args[0])
    return (Replace(span_of(made), f"{maker}({float(number)})"),) if maker else ()


def as_float(made: Term) -> tuple[Edit, ...]:
    dtype = spelling(made.frame.file, "torch.float")
    return (SetKeyword(span_of(made), "dtype", dtype),) if dtype else ()
