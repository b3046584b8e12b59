"""`from_pretrained` and `from_config` of the project's own subclass of a library's model."""

from __future__ import annotations

from gradfix._interp import classes, syntax
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Class, Function, Value
from gradfix._torch import spellings
from gradfix._torch.events import Plain

_LOADERS = ("from_pretrained", "from_config", "_from_config")


def load(m: Machine, cls: Class, method: str, call: Call) -> Value | None:
    """The constructor's arguments come from a file of settings, unless they are given here."""
    is_model = any(
        base.startswith(("transformers.", "diffusers.")) and spellings.is_module_base(base)
        for base in cls.outside_bases
    )
    init = classes.class_member(m, cls, "__init__") if is_model and method in _LOADERS else None
    if not isinstance(init, Function) or not isinstance(init.node, syntax.FUNCTIONS):
        return None
    if len(call.args) > 1:
        return None
    names = [p.arg for p in (*init.node.args.args[1:], *init.node.args.kwonlyargs)]
    given = {name: call.kwargs.get(name) or m.note(Plain(), call.node) for name in names}
    return classes.instantiate(m, cls, Call(call.node, [], given))
