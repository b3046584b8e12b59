"""Wrappers round a network or a function: they are seen through, and what they add is noted."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gradfix._interp.conditions import truth, unknown_condition
from gradfix._interp.containers import present, unwrapped, whole_number
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NO,
    Bound,
    Function,
    Instance,
    Kind,
    Native,
    Seq,
    Term,
    Value,
    options_of,
)
from gradfix._torch import contexts, modules, spellings
from gradfix._torch.events import (
    Checkpointed,
    Context,
    Reparametrized,
    Replicated,
    SavesAside,
    Wrapped,
)


class Wrappers:
    def __init__(self) -> None:
        self._round_forward: dict[Value, dict[Context, None]] = {}
        self._round_call: dict[Value, dict[Context, None]] = {}

    def add(
        self, module: Value, context: Context | None, *, only_when_called: bool = False
    ) -> None:
        listed = self._round_call if only_when_called else self._round_forward
        if context is None:
            return
        for _, option in options_of(module):
            listed.setdefault(getattr(option, "origin", option), {})[context] = None

    def has_any(self, module: Value) -> bool:
        key = getattr(module, "origin", module)
        return key in self._round_forward or key in self._round_call

    def run(
        self, m: Machine, module: Value, call: Call, body: Callable[[], Value], *, is_called: bool
    ) -> Value:
        if self._round_forward or self._round_call:
            key = getattr(module, "origin", module)
            outer = self._round_call.get(key, ()) if is_called else ()
            for context in (*self._round_forward.get(key, ()), *outer):
                body = partial(contexts.inside, m, context, call.node, body)
        return body()

    def wrap(self, m: Machine, name: str, callee: Term, call: Call) -> Value | None:
        wrapped = call.argument(0, "module") or call.kwargs.get("model")
        if wrapped is None:
            return None
        if isinstance(wrapped, (Function, Bound)):
            settings = m.emit_call(Kind.CALL, "", callee, Call(call.node, [], call.kwargs))
            return decorated(wrapped, settings)
        kind = spellings.reparametrization(name)
        m.note(Reparametrized(kind) if kind else Wrapped(), call.node, wrapped)
        if name in spellings.COMPILING:
            self.add(wrapped, contexts.compiled(name, call.kwargs.get("backend")))
        elif name in spellings.SHARDING:  # a step changes the shards, and not what was saved
            self.add(wrapped, SavesAside())
        elif name in spellings.REPLICATING:
            finds_unused = truth(m, call.kwargs.get("find_unused_parameters", NO)) == TRUE
            m.note(Replicated(finds_unused), call.node, modules.whole(m, wrapped, call))
        return wrapped


def decorated(function: Value, context: Term) -> Value | None:
    if isinstance(function, Bound) and (inner := decorated(function.function, context)):
        return Bound(inner, function.args, function.kwargs)
    if not isinstance(function, Function):
        return None
    return replace(function, contexts=(*function.contexts, context))


def is_decorated_by_hand(m: Machine, function: Value) -> bool:
    """As in `step = tracker.timed("train")(step)`."""
    statement = m.execution.node
    if not isinstance(function, Function) or not isinstance(statement, ast.Assign):
        return False
    return any(getattr(target, "id", "") == function.name for target in statement.targets)


def quantizing(m: Machine, call: Call, model: Value) -> Value:
    if truth(m, call.kwargs.get("inplace", NO)) != TRUE:
        model = modules.deep_copy(m, model, call, {})
    parts = modules.descendants(m, model) if isinstance(model, Instance) else options_of(model)
    for _, part in parts:
        m.note(Reparametrized("quantization"), call.node, part)
    return model


def checkpoint(m: Machine, function: Value, call: Call) -> Value:
    flag = call.kwargs.get("use_reentrant")
    is_reentrant = TRUE if flag is None else truth(m, flag)
    if flag is None and "**" in call.kwargs:
        is_reentrant = unknown_condition(m, "reentrant", call.node)
    own = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check", "debug", "**")
    keywords = {key: value for key, value in call.kwargs.items() if key not in own}
    inner = Call(call.node, call.args[1:], keywords, call.operands)
    body = partial(m.call, function, inner)
    return contexts.inside(m, Checkpointed(is_reentrant), call.node, body, given=inner.args)


def checkpoint_sequential(m: Machine, functions: Value, call: Call) -> Value | None:
    """All segments but the last are checkpointed."""
    segments, value = whole_number(call.argument(1, "segments")), call.argument(2, "input")
    listed = unwrapped(functions)
    layers = present(m, listed) if isinstance(listed, Seq) else None
    flag = call.argument(3, "use_reentrant")
    settings = {"use_reentrant": flag} if flag else {}
    if value is None:
        return None

    def run(part: list[Value], given: Call) -> Value:
        result = given.args[0]
        for layer in part:
            result = m.call(layer, Call(call.node, [result], operands=call.operands))
        return result

    def checkpointed(part: list[Value], given: Value) -> Value:
        function = Native(partial(run, part))
        return checkpoint(m, function, Call(call.node, [function, given], settings, call.operands))

    if not layers or not segments or len(layers) < segments:
        return checkpointed(layers or [functions], value)
    size = len(layers) // segments
    for start in range(0, size * (segments - 1), size):
        value = checkpointed(layers[start : start + size], value)
    return run(layers[size * (segments - 1) :], call.with_args(value))
