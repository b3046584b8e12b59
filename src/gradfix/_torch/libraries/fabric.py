"""The callbacks that Lightning's `Fabric` runs for the user."""

from __future__ import annotations

from functools import partial

from gradfix._interp import classes
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import NONE, Const, Function, Instance, Kind, Term, Value
from gradfix._torch.libraries import lightning


class Callbacks:
    """Those of one `Fabric`: what it was made with, and each LightningModule that it sets up."""

    def __init__(self, m: Machine, made: Term) -> None:
        self._made = made
        self._listed = lightning.callbacks_in(m, made.kwargs.get("callbacks"))
        self.optimizers: list[Value] = []

    def set_up(self, m: Machine, call: Call) -> None:
        module = call.args[0]
        self.optimizers += call.args[1:]
        if isinstance(module, Instance) and lightning.is_lightning(module):
            self._listed.append((TRUE, module))
        given = {"fabric": self._made, "module": module}
        self._fire(m, "on_after_setup", Call(call.node, [], given))

    def after_step(self, m: Machine, optimizer: Value, call: Call) -> None:
        given = {"strategy": m.unknown(call.node), "optimizer": optimizer}
        self._fire(m, "on_after_optimizer_step", Call(call.node, [], given))

    def run(self, m: Machine, call: Call) -> Value:
        """`fabric.call(name, ...)`."""
        name, rest = call.argument(0, "hook_name"), Call(call.node, call.args[1:], call.kwargs)
        if isinstance(name, Const) and isinstance(name.value, str):
            self._fire(m, name.value, rest)
        else:
            rest.args += (callback for _, callback in self._listed)
            m.emit_call(Kind.METHOD, "call", self._made, rest)
        return NONE

    def _fire(self, m: Machine, name: str, call: Call) -> None:
        for guard, callback in self._listed:
            given = call
            if isinstance(callback, Instance):
                hook = classes.class_member(m, callback.cls, name)
                if hook is None and name not in callback.cells:
                    continue
                given = _accepted_by(hook, call) if isinstance(hook, Function) else call
            m.under(guard, partial(m.call_method, callback, name, given))


def _accepted_by(hook: Function, call: Call) -> Call:
    """Fabric drops the keywords that a hook does not take."""
    parameters = hook.node.args
    names = {parameter.arg for parameter in (*parameters.args, *parameters.kwonlyargs)}
    kept = {key: value for key, value in call.kwargs.items() if parameters.kwarg or key in names}
    return Call(call.node, call.args, kept)
