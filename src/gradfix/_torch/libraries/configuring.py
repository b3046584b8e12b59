"""gin and argbind: they give back a class or function that takes more arguments from settings."""

from __future__ import annotations

from dataclasses import replace

from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Class, Module, Native, Value, dotted_name

_BINDERS = ("argbind.bind", "argbind.bind_module", "gin.configurable", "gin.external_configurable")


def binds(function: str) -> bool:
    return function in _BINDERS


def bound(m: Machine, call: Call) -> Value | None:
    original = call.argument(0)
    if isinstance(original, Module):
        return original
    if original is None or not (isinstance(original, Class) or dotted_name(original)):
        return None
    return Native(lambda inner: m.call(original, replace(inner, is_open=True)))
