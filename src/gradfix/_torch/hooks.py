"""Forward hooks: which module has which, and running them round its forward pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from gradfix._interp.functions import object_frame
from gradfix._interp.guards import FALSE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Const,
    Kind,
    Seq,
    Term,
    Value,
    dotted_name,
    options_of,
)


@dataclass(slots=True, eq=False, repr=False)
class Hook:
    function: Value
    guard: int
    is_early: bool
    time: int


@dataclass(slots=True)
class Hooks:
    by_module: dict[Value, list[Hook]] = field(default_factory=dict)
    run: set[Hook] = field(default_factory=set)
    were_copied: bool = False  # a copy of a module has its hooks too, which is not followed
    count: int = 0  # grows with each registration and each firing

    def of(self, module: Value) -> list[Hook]:
        return self.by_module.get(module.origin if isinstance(module, Term) else module, [])

    def register(self, m: Machine, module: Value, name: str, call: Call) -> Value:
        self.count += 1
        may_go = m.guards.doubt if ".remove()" in m.frame.file.document.text else FALSE
        for guard, option in options_of(module):
            guard = m.guards.without(guard, may_go)
            hook = Hook(
                call.argument(0, "hook") or NONE,
                m.guards.both(m.live, guard),
                "pre" in name,
                m.time,
            )
            key = option.origin if isinstance(option, Term) else option
            self.by_module.setdefault(key, []).append(hook)
        return m.emit(Kind.METHOD, call.node, name, module)

    def around(
        self, m: Machine, module: Value, call: Call, forward: Callable[[Call], Value]
    ) -> Value:
        hooks = self.of(module) if self.count else None
        if not hooks:
            return forward(call)
        for hook in hooks:
            given = self._fire(m, hook, module, call) if hook.is_early else None
            if isinstance(given, (Seq, Term)):
                args = [v for _, v in (given if isinstance(given, Seq) else Seq.of(given)).entries]
                call = Call(call.node, args, call.kwargs, call.operands)
        result = forward(call)
        for hook in hooks:
            if not hook.is_early:
                replaced = options_of(self._fire(m, hook, module, call, result))
                result = m.choose((g, result if isinstance(v, Const) else v) for g, v in replaced)
        return result

    def _fire(self, m: Machine, hook: Hook, module: Value, call: Call, *output: Value) -> Value:
        self.run.add(hook)
        self.count += 1
        # One that is not seen is a doubt of its own, and not also a call that gets the weights.
        shown = NONE if isinstance(hook.function, Term) else module
        given = call.with_args(shown, Seq.of(*call.args), *output)

        def fire(is_set: Value) -> Value:
            with object_frame(m, module, given):
                result = m.call(hook.function, given) if getattr(is_set, "value", False) else NONE
            return NONE if isinstance(hook.function, Term) or _is_report(result) else result

        return m.each(m.boolean(hook.guard), fire)


def _is_report(value: Value) -> bool:
    return isinstance(value, Term) and (
        value.name in ("append", "update") or dotted_name(value.receiver) == "builtins.print"
    )
