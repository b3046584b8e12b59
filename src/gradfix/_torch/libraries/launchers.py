"""What `Accelerator` and `Fabric` have in common."""

from __future__ import annotations

from gradfix._interp.records import Call
from gradfix._interp.values import (
    Seq,
    Term,
    Value,
    dotted_name,
)
from gradfix._torch import conventions, spellings

_PREPARING = spellings.words(
    "prepare prepare_model prepare_optimizer unwrap_model setup setup_module setup_optimizers "
    "setup_dataloaders"
)


def is_launcher(receiver: Value) -> bool:
    """Whether this is an `Accelerator` or a `Fabric`."""
    maker = dotted_name(receiver.origin.receiver) if isinstance(receiver, Term) else ""
    named = {spellings.last(maker).lower(), *conventions.tokens(conventions.name_of(receiver))}
    return not named.isdisjoint({"accelerator", "fabric"})


def method(receiver: Value, name: str, call: Call) -> Value | None:
    if name in _PREPARING and call.args and is_launcher(receiver):
        return call.args[0] if len(call.args) == 1 else Seq.of(*call.args)
    return None
