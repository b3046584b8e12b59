"""What the source shows of a tensor's size: that it is one number, or one for each sample."""

from __future__ import annotations

import ast

from gradfix._autograd.trace import Trace
from gradfix._interp.values import (
    Const,
    Count,
    Kind,
    Seq,
    Term,
    Value,
    dotted_name,
    options_of,
)
from gradfix._torch import spellings
from gradfix._torch.events import Output
from gradfix._torch.terms import layer_name, operation_name, operation_of, option_of

_DEPTH = 40
_REDUCING = spellings.words("mean sum norm std var max min")
_ARITHMETIC = spellings.words("add sub mul truediv div pow neg")
_KEEPING_SIZE = spellings.words(
    "abs sqrt square exp log clamp clip relu sigmoid tanh softplus softmax log_softmax cpu cuda "
    "float double clone contiguous detach data numpy ReLU LeakyReLU Tanh Sigmoid GELU SiLU"
)
_KEEPING_ROWS = spellings.words(
    "squeeze flatten Variable Linear Conv BatchNorm LayerNorm Dropout MaxPool Flatten Embedding"
)
_RESHAPING = spellings.words("unsqueeze_ resize_ resize_as_")
_NUMBERS = spellings.words("len item size numel float int")
_MAKERS = spellings.words("torch.randn torch.rand torch.zeros torch.ones")


def _operands(term: Term) -> list[Value]:
    own = [term.receiver] if term.receiver and term.kind is not Kind.CALL else []
    values = [*own, *term.args]
    if term.kind is Kind.OPERATOR and len(values) == 1 and isinstance(values[0], Seq):  # `sum`
        return [entry for _, entry in values[0].entries]
    return values


def _reduction(trace: Trace, term: Term) -> object:
    """For a criterion of torch's: how it reduces; `?` if that is not known. Otherwise None."""
    name = operation_name(term).lower()
    is_criterion = name.endswith("loss") or "cross_entropy" in name or name == "kl_div"
    if term.kind is not Kind.CALL or not is_criterion or operation_of(term) is None:
        return None
    assert isinstance(term.receiver, Term)
    if layer_name(term.receiver):
        reduction, reduce = (option_of(term.receiver, key) for key in ("reduction", "reduce"))
        made = term.receiver.origin
        is_open = "**" in made.kwargs or len(made.args) > 1 or trace.was_assigned(made, "reduction")
    else:
        reduction, reduce = term.kwargs.get("reduction"), term.kwargs.get("reduce")
        is_open = len(term.args) > 3 or "**" in term.kwargs
    if reduce is not None:
        return "none" if getattr(reduce, "value", None) is False else "?"
    return "?" if is_open else getattr(reduction or Const("mean"), "value", "?")


def is_scalar(trace: Trace, value: Value, depth: int = _DEPTH) -> bool:
    """A tensor with no dimension, for certain."""
    return all(_is_scalar(trace, option, depth) for _, option in options_of(value))


def _is_scalar(trace: Trace, term: Value, depth: int) -> bool:
    if not isinstance(term, Term) or not depth:
        return False
    name, operands = operation_name(term), _operands(term)
    if isinstance(term.event, Output):
        return is_scalar(trace, term.args[0], depth - 1)
    if (reduction := _reduction(trace, term)) is not None:
        return reduction not in ("none", "?")
    is_reshaped = any(write.term.name in _RESHAPING for write in trace.tensor(term).writes)
    if is_reshaped or (operation_of(term) is None and name != "data"):
        return False
    if name in _REDUCING:
        is_tensor = trace.tensor(term).is_tensor or any(trace.nodes_in(term))
        return is_tensor and len(operands) == 1 and not term.kwargs
    if name in _KEEPING_SIZE and operands:
        return is_scalar(trace, operands[0], depth - 1)
    options = [option for operand in operands for _, option in options_of(operand)]
    tensors = [option for option in options if not _is_number(trace, option)]
    return (
        name in _ARITHMETIC
        and bool(tensors)
        and all(trace.once(_is_scalar, tensor, depth - 1) for tensor in tensors)
    )


def _is_number(trace: Trace, value: Value, depth: int = 6) -> bool:
    """Or a setting. What a library returns may be an array."""
    if not isinstance(value, Term):
        return isinstance(value, Const | Count)
    tensor, name = trace.tensor(value), operation_name(value)
    if tensor.is_tensor or not (tensor.is_number or tensor.is_inert):
        return False
    if value.kind in (Kind.OPERATOR, Kind.UPDATE) and name in _ARITHMETIC:
        parts = (option for operand in _operands(value) for _, option in options_of(operand))
        return depth > 0 and all(_is_number(trace, part, depth - 1) for part in parts)
    return value.kind is Kind.ATTRIBUTE or name in _NUMBERS


def is_per_sample(trace: Trace, value: Value, depth: int = _DEPTH) -> bool:
    """It has a row for each sample of a batch, and the batch is seen to hold several."""
    return all(trace.once(_is_per_sample, option, depth) for _, option in options_of(value))


def _is_per_sample(trace: Trace, term: Value, depth: int) -> bool:
    if not isinstance(term, Term) or not depth:
        return False
    name, operands = operation_name(term), _operands(term)
    if isinstance(term.event, Output):
        return is_per_sample(trace, term.args[0], depth - 1)
    if (reduction := _reduction(trace, term)) is not None:
        given = (is_per_sample(trace, operand, depth - 1) for operand in operands[:2])
        return reduction == "none" and any(given)
    if term.kind in (Kind.ELEMENT, Kind.ITEM):
        return _is_batch(term)
    if dotted_name(term.receiver) in _MAKERS:
        rows = operands[0] if len(operands) > 1 else None
        return isinstance(rows, Const) and type(rows.value) is int and rows.value > 1
    if operation_of(term) is None or not operands:
        return False
    if name in _ARITHMETIC and (
        term.kind is not Kind.OPERATOR or not isinstance(term.node, ast.Call)
    ):
        return any(is_per_sample(trace, operand, depth - 1) for operand in operands)
    dimension = term.kwargs.get("dim") or next(iter(operands[1:]), None)
    is_across_columns = getattr(dimension, "value", None) == 1
    if name in ("mean", "sum", "gather"):
        return is_across_columns and is_per_sample(trace, operands[0], depth - 1)
    is_kept = name in _KEEPING_SIZE or name.rstrip("123d") in _KEEPING_ROWS
    is_kept |= name in ("view", "reshape") and not is_across_columns
    return is_kept and is_per_sample(trace, operands[0], depth - 1)


def _is_batch(term: Term) -> bool:
    """What a loader gives, or one of the parts that it is unpacked into. Its size is one unless
    it is given."""
    is_unpacked = term.kind is Kind.ITEM and isinstance(term.node, ast.Tuple | ast.List)
    batch = term.receiver if is_unpacked else term
    loader = batch.receiver if isinstance(batch, Term) and batch.kind is Kind.ELEMENT else None
    if not isinstance(loader, Term):
        return False
    size = loader.argument(0) if loader.kind is Kind.METHOD and loader.name == "split" else None
    if dotted_name(loader.receiver).endswith(".DataLoader"):
        size = loader.argument(1, "batch_size")
    return isinstance(size, Const) and type(size.value) is int and size.value > 1
