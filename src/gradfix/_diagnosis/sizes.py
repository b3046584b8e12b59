"""What the source shows of a tensor's size: that it is one number, or one for each sample."""

from __future__ import annotations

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
_KEEPING_ROWS = spellings.words("gather squeeze flatten Linear")
_MAKERS = spellings.words("torch.randn torch.rand torch.zeros torch.ones")


def _operands(term: Term) -> list[Value]:
    own = [term.receiver] if term.receiver and term.kind is not Kind.CALL else []
    values = [*own, *term.args]
    if term.kind is Kind.OPERATOR and len(values) == 1 and isinstance(values[0], Seq):  # `sum`
        return [entry for _, entry in values[0].entries]
    return values


def _reduction(term: Term) -> object:
    """For a criterion of torch's: how it reduces; `?` if that is not known. Otherwise None."""
    name = operation_name(term).lower()
    is_criterion = name.endswith("loss") or "cross_entropy" in name or name == "kl_div"
    if term.kind is not Kind.CALL or not is_criterion or operation_of(term) is None:
        return None
    assert isinstance(term.receiver, Term)
    if layer_name(term.receiver):
        reduction, reduce = (option_of(term.receiver, key) for key in ("reduction", "reduce"))
        is_open = "**" in term.receiver.origin.kwargs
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
    if (reduction := _reduction(term)) is not None:
        return reduction not in ("none", "?")
    if operation_of(term) is None and name != "data":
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


def _is_number(trace: Trace, value: Value) -> bool:
    if isinstance(value, Term):
        tensor = trace.tensor(value)
        return not tensor.is_tensor and (tensor.is_number or tensor.is_inert)
    return isinstance(value, Const | Count)


def is_per_sample(trace: Trace, value: Value, depth: int = _DEPTH) -> bool:
    """It has a row for each sample of a batch, and the batch is seen to hold several."""
    return all(trace.once(_is_per_sample, option, depth) for _, option in options_of(value))


def _is_per_sample(trace: Trace, term: Value, depth: int) -> bool:
    if not isinstance(term, Term) or not depth:
        return False
    name, operands = operation_name(term), _operands(term)
    if isinstance(term.event, Output):
        return is_per_sample(trace, term.args[0], depth - 1)
    if (reduction := _reduction(term)) is not None:
        return reduction == "none" and not trace.once(_has_batches_of_one)
    if dotted_name(term.receiver) in _MAKERS:
        rows = operands[0] if len(operands) > 1 else None
        return isinstance(rows, Const) and type(rows.value) is int and rows.value > 1
    if operation_of(term) is None or not operands:
        return False
    if name in _ARITHMETIC:
        return any(is_per_sample(trace, operand, depth - 1) for operand in operands)
    dimension = term.kwargs.get("dim") or next(iter(operands[1:]), None)
    is_across_columns = getattr(dimension, "value", None) == 1
    if name in ("mean", "sum", "gather"):
        return is_across_columns and is_per_sample(trace, operands[0], depth - 1)
    is_kept = name in _KEEPING_SIZE or name in _KEEPING_ROWS
    return is_kept and is_per_sample(trace, operands[0], depth - 1)


def _has_batches_of_one(trace: Trace) -> bool:
    """A loader's batch size is one unless it is given."""
    loaders = (t for t in trace.terms(Kind.CALL) if dotted_name(t.receiver).endswith("DataLoader"))
    sizes = (t.argument(1, "batch_size") or t.kwargs.get("**") or Const(1) for t in loaders)
    return any(getattr(size, "value", None) == 1 for size in sizes)
