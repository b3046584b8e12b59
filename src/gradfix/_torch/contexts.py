"""What a `with` block, a decorator or a wrapper changes about the code that runs inside it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from gradfix._interp import conditions
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.values import NONE, Const, Kind, Term, Value, dotted_name, options_of
from gradfix._torch import spellings
from gradfix._torch.events import Autocast, Compiled, Context, Left, SavesAside, UnknownContext
from gradfix._torch.libraries import launchers, readers
from gradfix._torch.terms import operation_of

Body = Callable[[], Value]

_SAVING_ASIDE = spellings.words("saved_tensors_hooks save_on_cpu allow_mutation_on_saved_tensors")
_BREAKING_GRAPHS = spellings.words("item tolist numpy nonzero")


def inside(
    m: Machine,
    context: Context,
    node: ast.expr | ast.stmt,
    body: Body,
    subject: Value | None = None,
    given: Sequence[Value] = (),
) -> Value:
    entered, first = m.note(context, node, subject, given), len(m.log)
    result: Value = NONE
    try:
        result = body()
    finally:
        terms = m.log[first:] if isinstance(context, Compiled) else ()
        is_one_graph = bool(terms) and all(_is_traceable(term, entered) for term in terms)
        m.note(Left(is_one_graph), node, entered, [m.snapshot(result, node)])
    return result


def _is_traceable(term: Term, entered: Term) -> bool:
    if term.guard != entered.guard or term.kind is Kind.SKIPPED or term.name in _BREAKING_GRAPHS:
        return False
    return term.kind not in (Kind.CALL, Kind.METHOD) or operation_of(term) is not None


def _call_of(context: Value) -> tuple[str, Term | None]:
    """The name of a context, and its call unless it is a bare decorator."""
    if isinstance(context, Term) and context.kind is Kind.CALL:
        return dotted_name(context.receiver), context
    return dotted_name(context), None


def grad_mode(m: Machine, context: Value) -> int | None:
    """The guard under which gradients are on inside, if this context switches them."""
    mode, is_switch = m.mode, False
    for guard, option in options_of(context):
        name, call = _call_of(option)
        member = spellings.last(name) if name.startswith("torch.") else ""
        flag = call.argument(0, "mode") if call else None
        if member == "set_grad_enabled":
            enabled = conditions.truth(m, flag or NONE)
        elif member in spellings.GRAD_CONTEXTS:
            is_on = TRUE if flag is None else conditions.truth(m, flag)
            enabled = m.guards.select(is_on, int(spellings.GRAD_CONTEXTS[member]), m.mode)
        else:
            continue
        mode, is_switch = m.guards.select(guard, enabled, mode), True
    return mode if is_switch else None


def is_known_decorator(context: Term) -> bool:
    """Whether calling it with a function gives that function, to be run inside it."""
    name, _ = _call_of(context)
    is_listed = spellings.last(name) in (*spellings.GRAD_CONTEXTS, "autocast", "compile")
    return is_listed and name.startswith("torch.")


def compiled(name: str, backend: Value | None) -> Compiled | None:
    """None for the back end that only traces, and leaves autograd as it is."""
    if isinstance(backend, Const) and backend.value == "eager":
        return None
    return Compiled(refuses_double_backward=name == "torch.compile")


def _casting(m: Machine, context: Value) -> int | None:
    if isinstance(context, Term) and context.kind is Kind.METHOD and context.name == "autocast":
        return launchers.casting(m, context.receiver)
    name, call = _call_of(context)
    if call is None or not name.startswith("torch.") or spellings.last(name) != "autocast":
        return None
    is_legacy = ".amp." in name and not name.startswith("torch.amp.")
    flag = call.argument(0 if is_legacy else 2, "enabled")
    is_on = TRUE if flag is None else conditions.truth(m, flag)
    device = Const(name.split(".")[1]) if is_legacy else call.argument(0, "device_type")
    if isinstance(device, Const) and device.value != "cpu":  # without that device, it does nothing
        is_on = m.guards.both(is_on, conditions.unknown_condition(m, "has device", device.value))
    return is_on


def _other(context: Value) -> Context | None:
    name, call = _call_of(context)
    if name in spellings.COMPILING:
        return compiled(name, call.kwargs.get("backend") if call else None)
    if name.startswith("torch.") and spellings.last(name) in _SAVING_ASIDE:
        return SavesAside()
    is_known = not isinstance(context, Term) or (name and readers.makes_data(name))
    return None if is_known or name.startswith("functools.") else UnknownContext()


def surround(m: Machine, context: Value, body: Body) -> Value:
    node, is_on, casts = m.execution.node, FALSE, False
    for guard, option in options_of(context):
        if (casting := _casting(m, option)) is not None:
            is_on, casts = m.guards.either(is_on, m.guards.both(guard, casting)), True
        elif (other := _other(option)) is not None:
            body = partial(inside, m, other, node, body, option)
    return inside(m, Autocast(is_on), node, body) if casts else body()
