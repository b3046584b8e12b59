"""Spares the walk through long plain code that is given only plain data."""

from __future__ import annotations

import ast
from collections.abc import Callable

from gradfix._interp import classes, syntax
from gradfix._interp.entries import methods_of
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    Function,
    Instance,
    Kind,
    Seq,
    Table,
    Value,
)
from gradfix._torch import events
from gradfix._torch.plain_code import PlainCode, plain_code
from gradfix._torch.plain_values import PlainValues
from gradfix._torch.repeats import Repeats

_STATEMENTS_WORTH_SPARING = 20


class SideCalls:
    def __init__(self, m: Machine) -> None:
        self._m, self._plain = m, PlainValues(m)
        self._plain_or_unknown = PlainValues(m, allows_unknown=True)
        self._repeats = Repeats(m, self._plain)

    def run(self, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        if (result := self._without_entering(function, call)) is not None:
            return result
        return body() if self._m.trip is None else self._repeats.run(function, call, body)

    def _without_entering(self, function: Function, call: Call) -> Value | None:
        m, node = self._m, function.node
        if function.scope.parent is not None or isinstance(node, ast.Lambda):
            return None
        code = plain_code(m.project, function.scope.file, node)
        owner = (
            call.args[0] if function.owner and function.style != "static" and call.args else None
        )
        if code is not None and owner is not None:
            code = _with_other_methods(m, owner, function)
        if code is None or code.statements < _STATEMENTS_WORTH_SPARING:
            return None
        is_discarded = syntax.is_discarded(call.node, m.execution.node)
        given = (*call.args, *call.kwargs.values())
        is_constructor = function.name == "__init__"
        if code.makes_objects and not is_discarded and not is_constructor:
            return None
        if not all(map(self._plain_or_unknown.holds, given)):
            return None
        is_known = not code.calls_libraries and all(map(self._plain.holds, given))
        for value in given:
            _forget_contents(m, value, call)
        if is_known or is_discarded or is_constructor:
            return m.note(events.Data(), call.node)
        return m.emit_call(Kind.CALL, "", m.imported(f".{function.name}", call.node), call)


def _with_other_methods(m: Machine, owner: Value, method: Function) -> PlainCode | None:
    """A constructor, but for a data set's, is entered: what the object keeps later must be seen."""
    if not isinstance(owner, Instance) or isinstance(method.node, ast.Lambda):
        return None
    is_data_set = any(base.startswith("torch.utils.data") for base in owner.cls.outside_bases)
    if method.name in ("__init__", "__post_init__") and not is_data_set:
        return None
    names = {method.name} if "super" in syntax.called_names(method.node) else set()
    names |= syntax.reachable_methods(methods_of(owner.cls), [*syntax.own_fields(method.node)[0]])
    parts = [plain_code(m.project, method.scope.file, method.node)]
    for ancestor in owner.cls.ancestors:
        defined = syntax.definitions(ancestor.node) if ancestor.node else {}
        for node in (n for name in names for n in defined.get(name, ()) if n is not method.node):
            assert ancestor.scope is not None
            parts.append(plain_code(m.project, ancestor.scope.file, node))
    known = [part for part in parts if part is not None]
    sizes, objects, libraries = zip(*known, strict=True)
    return PlainCode(sum(sizes), any(objects), any(libraries)) if known == parts else None


def _forget_contents(m: Machine, value: Value, call: Call) -> None:
    """Code that was not entered may have changed it."""
    if isinstance(value, Instance):
        methods = methods_of(value.cls)
        changing = (method for name, method in methods.items() if name != "__init__")
        for name in sorted({name for f in changing for name in syntax.own_fields(f)[1]}):
            classes.set_attribute(m, value, name, m.note(events.Data(), call.node), call.node)
    if isinstance(value, Instance | Table):
        for cell in value.cells.values():
            if isinstance(cell.value, Seq | Table):
                cell.value.is_exact = False
    if isinstance(value, Table) or (isinstance(value, Seq) and value.kind == "list"):
        value.is_exact = False
