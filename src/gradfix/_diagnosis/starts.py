"""What a call of `Tensor.backward` starts from: its loss, and the gradient that it is given."""

from __future__ import annotations

from gradfix._autograd.graph import Backward
from gradfix._interp.values import Kind, Value, terms_in
from gradfix._source.span import Span


def written_loss(backward: Backward) -> Span | None:
    """The `loss` of `loss.backward()`; None for any other way to go backward."""
    term = backward.term
    if term.kind is not Kind.METHOD or not term.operands or "**" in term.kwargs:
        return None
    node, value = term.operands[0]
    is_loss = bool(backward.losses) and set(backward.losses) <= set(terms_in(value))
    return Span.of(term.frame.file.path, node) if is_loss else None


def seed_of(backward: Backward) -> Value | None:
    seed = backward.term.argument(0, "gradient")
    return None if getattr(seed, "value", 0) is None else seed
