"""What `module.training` is expected to be, after the calls of `eval` and `train` so far."""

from __future__ import annotations

from gradfix._interp.conditions import unknown_condition
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import YES, Const, Instance, Term, Value
from gradfix._torch import modules, roles

SWITCHES = ("eval", "train")


class Modes:
    """Only an expectation, since unseen code may switch a module too."""

    def __init__(self) -> None:
        self._out_of_training: dict[Term, bool] = {}  # with: for sure

    def switch(self, m: Machine, module: Value, method: str, call: Call) -> Value:
        flag = Const(False) if method == "eval" else call.argument(0, "mode") or YES
        is_training = isinstance(flag, Const) and flag.value
        if is_training and not self._out_of_training:
            return module
        parts = modules.descendants(m, module) if isinstance(module, Instance) else [(TRUE, module)]
        for term in (shadow for _, part in parts for shadow in roles.shadows(part)):
            if is_training:
                self._out_of_training.pop(term, None)
            else:
                self._out_of_training[term] = isinstance(flag, Const)
        return module

    def is_evaluating(self, module: Term) -> bool:
        """Whether it has been, or may have been, taken out of training mode."""
        return module.origin in self._out_of_training

    def is_training(self, m: Machine, attribute: Term) -> int | None:
        if any(map(self._out_of_training.get, roles.shadows(attribute.receiver))):
            return unknown_condition(m, "after eval", attribute.origin, expected=False)
        if self._out_of_training:  # it may be a part of one of those
            return None
        # Under `no_grad`, an unseen caller has most likely switched it.
        expected = True if m.mode == TRUE else None
        return unknown_condition(m, "training", attribute.origin, expected=expected)
