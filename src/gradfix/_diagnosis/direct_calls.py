"""What `x` is in each `x.forward(...)`, and whether `x(...)` would do the same."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from gradfix._autograd.graph import Node
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import hook_effects
from gradfix._diagnosis import statements as st
from gradfix._interp import syntax
from gradfix._interp.entries import methods_of
from gradfix._interp.functions import receiver_of
from gradfix._interp.values import (
    Bound,
    Choice,
    Class,
    Const,
    Function,
    Instance,
    Kind,
    Seq,
    Term,
    Value,
    dotted_name,
)
from gradfix._source.span import Span
from gradfix._torch import modules, roles, spellings
from gradfix._torch.events import (
    Copy,
    DirectCall,
    Reparametrized,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import layer_name

_CALL_OPERATORS = ("__call__", "_call_impl", "_wrapped_call_impl")
_UNKNOWN = "nothing shows that it is a torch module"


class Hooked(Enum):
    NO = auto()
    CHANGES_NUMBERS = auto()
    REBUILDS_WEIGHT = auto()  # without it, the second backward raises
    FILLS_DICT = auto()  # without it, a look-up raises


class ForwardCall(NamedTuple):
    term: Term
    call: Span
    at: Span  # the `.forward`
    name: str
    obstacle: str | None
    is_proven: bool = True  # False: only its use suggests that it is a module
    hooked: Hooked = Hooked.NO
    hook_at: Span | None = None
    is_given_unseen: bool = False  # a parameter, in a run that did not come through any caller
    is_same_run: bool = False  # a module whose forward is known, with no hook to run


def direct_calls(trace: Trace) -> Iterator[ForwardCall]:
    seen: set[object] = set()
    for mark in trace.terms(Kind.EVENT):
        if not isinstance(mark.event, DirectCall) or mark.receiver is None:
            continue
        call, file = mark.node, mark.frame.file
        assert isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)
        whole = Span.of(file.path, call.func)
        at = whole._replace(line=whole.end_line, column=max(0, whole.end_column - len(".forward")))
        stand_ins = list(_stand_ins(mark.receiver))
        for receiver in _possibilities(mark.receiver):
            key = (call, getattr(receiver, "origin", receiver), _is_running(mark, receiver))
            if key not in seen and not (isinstance(receiver, Const) and receiver.value is None):
                seen.add(key)
                obstacle, is_proven = _judge(trace, mark, receiver)
                aliases = [receiver, *stand_ins]
                hooked, hook_at = _hooks(trace, mark, receiver, aliases)
                name = file.text_of(call.func.value)
                yield ForwardCall(
                    mark,
                    Span.of(file.path, call),
                    at,
                    name,
                    obstacle,
                    is_proven,
                    hooked,
                    hook_at,
                    _is_given_unseen(receiver, obstacle),
                    _is_seen_through(receiver)
                    and not any(trace.hooks.of(a) or trace.is_wrapped(a) for a in aliases),
                )


def _possibilities(receiver: Value) -> Iterator[Value]:
    return (value for value in _unfolded(receiver) if not _stands_in(value))


def _stand_ins(receiver: Value) -> Iterator[Value]:
    """Copies, and picks among modules: a hook may have been registered on any of them."""
    return filter(_stands_in, _unfolded(receiver))


def _stands_in(value: Value) -> bool:
    if not isinstance(value, Term):
        return False
    return bool(value.args) and (value.kind is Kind.PICK or isinstance(value.event, Copy))


def _unfolded(receiver: Value) -> Iterator[Value]:
    waiting, seen = [receiver], set()
    while waiting:
        if (value := waiting.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value, Seq | Choice):
            waiting += (v for _, v in (value.entries if isinstance(value, Seq) else value.options))
            continue
        if isinstance(value, Term) and _stands_in(value):
            waiting += value.args
        yield value


def _is_seen_through(receiver: Value) -> bool:
    is_layer = isinstance(receiver, Term) and bool(layer_name(receiver))
    return is_layer or isinstance(receiver, Instance)


def _is_given_unseen(receiver: Value, obstacle: str | None) -> bool:
    return obstacle == _UNKNOWN and isinstance(receiver, Term) and roles.is_unseen(receiver.origin)


def _is_running(mark: Term, receiver: Value) -> bool:
    """Whether the call is made from within the receiver's own call, forward or hooks."""
    for frame in mark.frame.stack():
        name = frame.function.name if frame.function else ""
        if getattr(frame.callee, "origin", frame.callee) is getattr(
            receiver, "origin", receiver
        ) or (name in ("forward", *_CALL_OPERATORS) and receiver_of(frame) is receiver):
            return True
    return False


def _judge(trace: Trace, mark: Term, receiver: Value) -> tuple[str | None, bool]:
    if _is_running(mark, receiver) or _is_in_hook(mark):
        return "the call is made from within a forward pass or hook that it might start again", True
    if isinstance(receiver, Instance):
        is_torch = all(
            b.partition(".")[0] in spellings.FRAMEWORKS for b in receiver.cls.outside_bases
        )
        obstacle = _judge_instance(mark, receiver)
        is_plain = obstacle or is_torch or trace.suppose(Belief.PLAIN_CALL, mark)
        return obstacle if is_plain else _UNKNOWN, True
    if not isinstance(receiver, Term) or receiver.kind is Kind.IMPORT:
        return "this is a class or a parent's method, not a module", True
    if trace.was_assigned(receiver, "forward"):
        return "its `forward` has been replaced", True
    term, known = roles.origins(receiver)[0], trace.roles
    if (
        not roles.is_modelled(term)
        and not _is_torch_layer(term)
        and not trace.suppose(Belief.PLAIN_CALL, mark)
    ):
        return _UNKNOWN, True
    if term in known.modules or layer_name(term):
        return None, True
    if any(ancestor in known.modules for ancestor in roles.ancestors_of(term)) and _is_layer_part(
        term
    ):
        return None, True
    is_trained = any(_runs_at(node, mark) for node in trace.reached) or any(
        _runs_at(node, None) and roles.first_origin(node.term.receiver) is term
        for node in trace.reached
    )
    if term in known.networks and is_trained:
        is_paired = any(
            trace.is_plausible(o.weights[w])
            for _, w in trace.weights_within(term)
            for o in w.owners
        )
        return None, is_paired or (term.kind is Kind.FREE and by_name.is_network(term.name))
    return _UNKNOWN, True


def _is_layer_part(term: Term) -> bool:
    """Whether this is an item of a module, or a field of one that torch itself made."""
    root = list(roles.ancestors_of(term))[-1]
    return term.kind in (Kind.ITEM, Kind.ELEMENT) or root.kind is Kind.CALL


def _is_torch_layer(term: Term) -> bool:
    """One whose class is looked up in `torch.nn`, by a name that is not known."""
    maker = term.receiver if term.kind is Kind.CALL else None
    return (
        isinstance(maker, Term)
        and maker.kind is Kind.ITEM
        and dotted_name(maker.receiver) == "torch.nn"
    )


def _runs_at(node: Node, mark: Term | None) -> bool:
    return node.term.node is mark.node if mark else node.is_opaque


def _judge_instance(mark: Term, instance: Instance) -> str | None:
    if not modules.is_module(instance):
        return f"`{instance.cls.name}` is not known to be a torch module"
    methods = methods_of(instance.cls)
    if any(name in methods or _assigns(instance.cls, name) for name in _CALL_OPERATORS):
        return f"`{instance.cls.name}` has a call operator of its own"
    if "forward" in instance.cells:
        return "its `forward` has been replaced"
    function = mark.frame.function
    if function is not None and receiver_of(mark.frame) is instance:
        if function.name in syntax.reachable_methods(methods, ["forward"]):
            return "the call can be reached from the module's own `forward`"
        if _is_scripted(function, instance):
            return "TorchScript cannot call `self`"
        if _has_callable_heir(mark, instance.cls):
            return "a subclass has a call operator of its own"
    return None


def _assigns(cls: Class, name: str) -> bool:
    return any(
        (a.node is not None and name in syntax.definitions(a.node))
        or (a.scope and name in a.scope.cells)
        for a in cls.ancestors
    )


def _is_scripted(function: Function, instance: Instance) -> bool:
    decorators = map(ast.unparse, getattr(function.node, "decorator_list", ()))
    is_exported = any("jit" in text or "script" in text for text in decorators)
    return is_exported or any("ScriptModule" in base for base in instance.cls.outside_bases)


def _has_callable_heir(mark: Term, cls: Class) -> bool:
    return any(
        isinstance(node, ast.ClassDef)
        and cls.name in map(syntax.last_name, node.bases)
        and "__call__" in syntax.definitions(node)
        for node in mark.frame.file.tree.body
    )


def _is_in_hook(mark: Term) -> bool:
    for frame in mark.frame.stack():
        if frame.function is not None:
            name = re.escape(frame.function.name)
            pattern = rf"register_\w*hook\(\s*(\w+\.|partial\(\s*)*({name}\b|lambda)"
            is_lambda = isinstance(frame.function.node, ast.Lambda)
            for match in re.finditer(pattern, frame.file.document.text):
                if is_lambda == (match[2] == "lambda"):
                    return True
    return False


def _hooks(
    trace: Trace, direct: Term, receiver: Value, aliases: list[Value]
) -> tuple[Hooked, Span | None]:
    for module in (shadow for alias in aliases for shadow in roles.shadows(alias)):
        if (mark := trace.reparametrized.get(module)) is not None:
            is_needed = mark.event in (Reparametrized("weight_norm"), Reparametrized("prune"))
            hooked = Hooked.REBUILDS_WEIGHT if is_needed else Hooked.CHANGES_NUMBERS
            return hooked, Span.of(mark.frame.file.path, mark.node)
        given_to = trace.handed_over.get(module)
        if given_to and not trace.suppose(Belief.LEAVES_WEIGHTS, given_to, direct):
            return Hooked.CHANGES_NUMBERS, None
    for hook in (hook for alias in aliases for hook in trace.hooks.of(alias)):
        function = hook.function.function if isinstance(hook.function, Bound) else hook.function
        is_unknown = isinstance(function, Term) and not trace.suppose(
            Belief.ONLY_READS, function, direct
        )
        if (
            is_unknown
            or isinstance(function, Instance)
            or (isinstance(function, Function) and hook_effects.may_act(function))
        ):
            registration = st.span_at(st.during(trace, 0, hook.time)[-1])
            if isinstance(function, Function) and hook_effects.is_needed(trace, function, direct):
                return Hooked.FILLS_DICT, registration
            return Hooked.CHANGES_NUMBERS, registration
    weights = trace.network_weights(next(roles.shadows(receiver), None))
    is_watched = any(w.is_watched for _, w in weights)
    is_watched |= not trace.backward_hooked.isdisjoint(aliases)
    is_watched |= trace.once(hook_effects.has_unplaced_hook)
    return (Hooked.CHANGES_NUMBERS if is_watched else Hooked.NO), None
