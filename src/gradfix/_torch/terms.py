"""Which of torch's operations or layers a term of the log is."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._interp.values import Const, Count, Kind, Seq, Term, Value, dotted_name, options_of
from gradfix._torch import operations, probed, spellings
from gradfix._torch.events import Copy
from gradfix._torch.probed import Operation


def layer_name(term: Term) -> str:
    """`Linear` for a term that is an `nn.Linear(...)`, or a copy of one; otherwise empty."""
    if term.label is None:
        made = constructor_of(term)
        maker = dotted_name(made.receiver) if made.kind is Kind.CALL else made.name
        is_layer = made.kind in (Kind.CALL, Kind.UNKNOWN) and spellings.is_layer_class(maker)
        term.label = spellings.last(maker) if is_layer else ""
    return term.label


def constructor_of(term: Term) -> Term:
    term = term.origin
    while isinstance(term.event, Copy) and isinstance(term.args[0], Term):
        term = term.args[0].origin
    return term


def layer_of(term: Term) -> Operation | None:
    name = layer_name(term)
    return operations.named(f"torch.nn.{name}") if name else None


def option_of(layer: Term, name: str) -> Value | None:
    """What the layer's constructor was given under this name."""
    operation, made = layer_of(layer), constructor_of(layer)
    if operation is None or name not in operation.options:
        return made.kwargs.get(name)
    return made.argument(operation.options.index(name), name)


def weights_of(layer: Term) -> Sequence[str]:
    """The names of the parameters that a layer has, or may have."""
    operation = layer_of(layer)
    if operation is None:
        return ("weight",) if layer_name(layer) else ()
    made, missing = constructor_of(layer), set[str]()
    if made.kind is Kind.CALL and "**" not in made.kwargs:
        for name, (default, weights) in operation.switches.items():
            given = option_of(layer, name) or Const(default)
            missing.update(weights if isinstance(given, Const) and not given.value else ())
    return [name for name in operation.weights if name not in missing]


def has_parts(layer: Term) -> bool:
    """Whether other layers lie inside it."""
    return any("." in name for name in weights_of(layer))


def operation_name(term: Term) -> str:
    """`relu` for `x.relu()` and `F.relu(x)`, `ReLU` for the call of such a layer."""
    if term.kind is not Kind.CALL or not isinstance(term.receiver, Term):
        return term.name
    return layer_name(term.receiver) or spellings.last(dotted_name(term.receiver))


def operation_of(term: Term) -> Operation | None:
    """For a method, that is if its receiver is a tensor."""
    kind, callee = term.kind, term.receiver
    if kind is Kind.OPERATOR or kind is Kind.UPDATE:
        return operations.operator(term.name)
    if kind is Kind.METHOD and term.name != "forward":
        return operations.method(term.name)
    if (kind is not Kind.CALL and kind is not Kind.METHOD) or type(callee) is not Term:
        return None
    return operations.named(callee.name) if callee.kind is Kind.IMPORT else layer_of(callee)


def effect_of(term: Term) -> operations.Effect | None:
    if term.kind is Kind.ATTRIBUTE:
        return operations.Effect.DETACH if term.name == "data" else None
    return (
        operations.Effect.FRESH
        if casts_to_integer(term)
        else operations.effect_of(operation_of(term))
    )


def type_given(term: Term) -> Value | None:
    """The argument, if any, that says which type the result is to have."""
    if term.kind is Kind.METHOD and term.name in ("to", "type"):
        return term.kwargs.get("dtype") or next(filter(names_type, term.args), None)
    if term.kind is Kind.CALL and len(term.args) > 1 and operation_name(term) == "as_tensor":
        return term.args[1]
    return term.kwargs.get("dtype") if term.kwargs else None


def names_type(value: Value) -> bool:
    return any(
        dotted_name(option).startswith("torch.")
        or (isinstance(option, Term) and option.kind is Kind.ATTRIBUTE and option.name == "dtype")
        or str(getattr(option, "value", "")).endswith("Tensor")
        or dotted_name(option) in ("builtins.int", "builtins.bool")
        for _, option in options_of(value)
    )


def casts_to_integer(term: Term) -> bool:
    given = type_given(term)
    return given is not None and all(
        spellings.last(dotted_name(option) or str(getattr(option, "value", "")))
        in probed.integer_types()
        for _, option in options_of(given)
    )


def gives_tuple(term: Term, operation: Operation) -> bool:
    """For an operation that can give a tensor too: whether the arguments say that it does not."""
    kinds = {kind.partition(" ")[0] for kind in operation.forms}
    if "tuple" not in kinds or "tensor" not in kinds:
        return "tuple" in kinds
    flags = [v for key, v in term.kwargs.items() if key.startswith("return_") or key == "as_tuple"]
    if isinstance(term.receiver, Term) and layer_name(term.receiver):
        flags.append(option_of(term.receiver, "return_indices") or Const(False))
    if any(getattr(flag, "value", True) for flag in flags):
        return True
    if not any(form.fields for form in operation.forms.values()):
        return False
    second = term.argument(int(term.kind is Kind.CALL), "dim") or term.kwargs.get("axis")
    return second is not None and ("dim" in term.kwargs or isinstance(second, (Const, Count, Seq)))
