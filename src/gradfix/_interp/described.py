"""Makes a value of the interpreter from the description of one that a run has seen."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

from gradfix._interp import classes, containers, names
from gradfix._interp.facts import Description
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Bound, Class, Const, Instance, Module, Seq, Table, Value
from gradfix._source.project import Location

SETTINGS = "types.MappingProxyType"  # stands for any mapping of a library's
_NOTHING: Description = {}


class Builder:
    def __init__(self, m: Machine, node: ast.expr, call: Call | None) -> None:
        """`call` is the one that gave the value, if any: a factory hands its arguments on."""
        self._m, self._node = m, node
        self._call = call or Call(node, [])

    def value(self, described: Description | None) -> Value | None:
        m = self._m
        match described or _NOTHING:
            case {"constant": constant}:
                return Const(constant, is_setting=True)
            case {"import": name}:
                return m.imported(name, self._node)
            case {"file": path, "name": name}:
                return self._code(Path(path), name)
            case {"method": name, "of": owner}:
                instance = self.value(owner)
                return instance and m.attribute(instance, name, self._node)
            case {"partial": inner, "items": items, "fields": fields}:
                function = self.value(inner)
                return function and Bound(function, self._parts(items), self._fields(fields))
            case {"instance": cls, "number": number} as entry:
                return self._instance(self.value(cls), number, entry.get("arguments"))
            case {"object": cls}:
                return self._object(self.value(cls))
            case {"record": cls, "fields": fields}:
                return self._record(self.value(cls), fields)
            case {"entries": entries, "is_dict": is_dict}:
                return self._mapping(entries, is_dict=is_dict)
            case {"items": items, "is_tuple": is_tuple, "names": field_names}:
                listed = [(TRUE, part) for part in self._parts(items)]
                return Seq("tuple" if is_tuple else "list", listed, m.time, names=field_names)
        return None

    def _part(self, described: Description | None) -> Value:
        inner = Builder(self._m, self._node, None)
        return inner.value(described) or self._m.unknown(self._node)

    def _parts(self, items: list[Description | None]) -> tuple[Value, ...]:
        return tuple(map(self._part, items))

    def _fields(self, fields: Description) -> dict[str, Value]:
        return {name: self._part(value) for name, value in fields.items()}

    def _code(self, path: Path, name: str) -> Value | None:
        m = self._m
        folder = str(path.parent) if path.name == "__init__.py" else None
        found: Value | None = names.module_at(m, Location(path, folder))
        if path == m.entry_file.path:
            found = Module(Location(path, folder), m.entry_frame.scope)
        for part in filter(None, name.split(".")):
            found = found and classes.find_attribute(m, found, part, self._node)
        return found

    def _instance(self, cls: Value | None, number: int, given: Description | None) -> Value | None:
        """One that the project has made already, or that a library makes now."""
        if not isinstance(cls, Class):
            return None
        made = self._m.instances.get(cls, ())
        if number < len(made):
            return made[number]
        if given is None:
            return None
        call = Call(self._node, [], {})
        for name, described in given.items():
            own = self._call.kwargs.get(name) or self._part(described)
            is_rest = isinstance(own, Table | Seq) and name in _rest_parameters(self._m, cls)
            if not is_rest:
                call.kwargs[name] = own
            elif isinstance(own, Table):
                items = containers.table_items(self._m, own)
                call.kwargs |= {key.value: v for _, key, v in items if isinstance(key, Const)}
            else:
                call.is_open |= bool(getattr(own, "entries", ()))
        return classes.instantiate(self._m, cls, call)

    def _object(self, cls: Value | None) -> Value | None:
        """A layer or an optimizer that a factory makes from settings, which it is given first."""
        settings = containers.unwrapped(self._call.argument(0) or Const(None))
        if cls is None or not isinstance(settings, Table):
            return None
        items = containers.table_items(self._m, settings)
        options = {str(getattr(key, "value", "_")): value for _, key, value in items}
        named = {key: value for key, value in options.items() if not key.startswith("_")}
        return self._m.call(cls, Call(self._node, self._call.args[1:], named | self._call.kwargs))

    def _record(self, cls: Value | None, fields: Description) -> Value:
        own = cls if isinstance(cls, Class) else classes.outside_class("types.SimpleNamespace")
        record = classes.new_instance(self._m, own, self._node)
        for name, value in self._fields(fields).items():
            self._m.write(record.cells, name, value, self._m.live)
        return record

    def _mapping(self, entries: list[list[Any]], *, is_dict: bool) -> Value:
        m = self._m
        table = Table(m.time)
        for key, value in entries:
            table.keys["constant", key] = Const(key)
            m.write(table.cells, ("constant", key), self._part(value), m.live)
        if is_dict:
            return table
        holder: Instance = classes.new_instance(m, classes.outside_class(SETTINGS), self._node)
        holder.contents = table
        return holder


def _rest_parameters(m: Machine, cls: Class) -> set[str]:
    node = getattr(classes.class_member(m, cls, "__init__"), "node", None)
    arguments = getattr(node, "args", None)
    rest = (arguments.vararg, arguments.kwarg) if isinstance(arguments, ast.arguments) else ()
    return {parameter.arg for parameter in rest if parameter}
