"""The probed operations by name, with the few facts that a probe cannot settle."""

from __future__ import annotations

import functools
import re
from dataclasses import replace
from enum import Enum, auto

from gradfix._torch import probed, spellings
from gradfix._torch.probed import RESULT, Form, Operation
from gradfix._torch.spellings import words


class Effect(Enum):
    COMPUTES = auto()  # a result may have a graph
    DETACH = auto()  # no graph, and shares its input's memory
    COPY = auto()  # no graph, same numbers
    FRESH = auto()  # no graph
    NUMBER = auto()  # no tensor


# A probe sees that these give no graph, but not that they stand for their input.
_CUTS = {
    **dict.fromkeys(words("detach numpy Variable Parameter"), Effect.DETACH),
    **dict.fromkeys(words("item tolist tensor new_tensor"), Effect.COPY),
}
# They cannot be probed without a GPU, or on a tensor with a graph, and are like these.
_ALIKE = {
    "torch.Tensor.cuda": "torch.Tensor.cpu",
    "torch.Tensor.numpy": "torch.Tensor.detach",
    "torch.nn.Parameter": "torch.autograd.Variable",
}
# These copy if the strides, the type or the device call for it, which the source does not show.
_MAY_COPY = words(
    "reshape reshape_as flatten ravel contiguous to type type_as cpu cuda float double half "
    "bfloat16 as_tensor asarray Tensor FloatTensor DoubleTensor HalfTensor Flatten"
)
# These save a copy instead only for broadcast batches, uneven padding, soft targets or odd norms.
_USUALLY_SAVES: dict[str, dict[str, list[str]]] = {
    "matmul": {"1": ["0"]},
    "norm": {"0": ["0"], RESULT: ["0"]},
    "CrossEntropyLoss": {"1": ["0"]},
    **{f"conv{n}d": {"0": ["0", "1", "2"]} for n in (1, 2, 3)},
}
OPERATORS = {
    "truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "pos": "positive",
    "and_": "bitwise_and", "or_": "bitwise_or", "xor": "bitwise_xor", "invert": "bitwise_not",
    "lshift": "bitwise_left_shift", "rshift": "bitwise_right_shift", "compare": "eq",
    "len": "numel", "format": "numel",
}  # fmt: skip
# With a number on the left. For the others, the order of the operands makes no difference here.
REFLECTED = {"truediv": "torch.Tensor.__rdiv__", "pow": "torch.Tensor.__rpow__"}

TENSOR_FACTS = words("shape dtype device ndim is_cuda is_leaf grad_fn requires_grad layout")
RANDOM_DRAWS = words(
    "rand randn randlike randnlike randint normal uniform standardnormal multinomial bernoulli"
)
OVERWRITES = words("fill zero copy normal uniform random bernoulli exponential resize resizeas")
# Steps from single losses to their total.
COMBINING = words("add sub neg mul truediv div mean sum stack scale float to tensor variable")


@functools.cache
def normalised(name: str) -> str:
    """One key for a function, a method and a layer: `leakyrelu` for `F.leaky_relu_`."""
    return re.sub(r"_|[123]d$", "", name.rpartition(".")[2]).lower()


@functools.cache
def named(name: str) -> Operation | None:
    """By its qualified name. An in-place spelling gives the operation that it carries out."""
    name = spellings.canonical(name).replace("torch.cuda.", "torch.")
    name = name if name.endswith("__") else name.removesuffix("_")
    operation, member = probed.measured(_ALIKE.get(name, name)), spellings.last(name)
    if operation is None:
        return None
    forms = {kind: _corrected(member, form) for kind, form in operation.forms.items()}
    return replace(operation, name=name, forms=forms)


def _corrected(member: str, form: Form) -> Form:
    view = "sometimes" if member in _MAY_COPY else form.view
    return replace(form, view=view, saves={**_USUALLY_SAVES.get(member, {}), **form.saves})


def method(name: str) -> Operation | None:
    return named(f"torch.Tensor.{name}")


def operator(name: str) -> Operation | None:
    return named(f"torch.{OPERATORS.get(name, name)}")


@functools.cache
def effect_of(operation: Operation | None) -> Effect | None:
    if operation is None:
        return None
    if (cut := _CUTS.get(spellings.last(operation.name))) is not None:
        return cut
    if any(any(form.graphs) for form in operation.forms.values()):
        return Effect.COMPUTES
    return Effect.FRESH if any(form.graphs for form in operation.forms.values()) else Effect.NUMBER


@functools.cache
def always_saves(operation: Operation) -> bool:
    return all(form.keeps for form in operation.forms.values())


@functools.cache
def has_results_without_graph(operation: Operation) -> bool:
    """Beside some with one, as `max` has its indices."""
    return any(len(set(form.graphs)) > 1 for form in operation.forms.values())
