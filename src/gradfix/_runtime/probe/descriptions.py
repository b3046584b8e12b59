"""Describes settings, code and the project's objects as JSON. `_interp/facts.py` reads that."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import BuiltinFunctionType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from .places import own_files

SCALARS = (str, int, float, bool, type(None))
_MOST_PARTS = 2_000
_LONGEST_LIST = 64
_LONGEST_TEXT = 200
_MOST_INSTANCES = 32  # of one class
# Any other may be lazy, as an archive of arrays is, or may hold secrets, as the environment does.
_SMALL_MAPPINGS = ("DictConfig", "ConfigParser", "SectionProxy", "mappingproxy", "ChainMap")
_NAMESPACES = ("Namespace", "SimpleNamespace")
_HOLDERS = (*_NAMESPACES, "FlagValues", "Config", "ConfigDict")  # by the names of their classes


class _IndescribableError(Exception):
    pass


def holds_settings(value: Any) -> bool:
    kind = type(value)
    is_record = hasattr(kind, "__dataclass_fields__") and "State" not in kind.__name__
    return issubclass(kind, Mapping) or kind.__name__ in _HOLDERS or is_record or value is sys.argv


class Describer:
    def __init__(self) -> None:
        self._instances: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._counts: dict[type, int] = {}
        self._room = 0

    def note_made(self, frame: FrameType) -> None:
        """`frame` is that of an `__init__`."""
        names = frame.f_code.co_varnames
        if not frame.f_code.co_argcount:
            return
        given = dict(frame.f_locals)
        instance = given.pop(names[0])
        number = self._counts.get(type(instance), 0)
        if number >= _MOST_INSTANCES or self._known(instance):
            return
        self._counts[type(instance)] = number + 1
        entry: dict[str, Any] = {"instance": _reference(type(instance)), "number": number}
        if frame.f_back and frame.f_back.f_code.co_filename not in own_files:
            entry["arguments"] = {n: self.describe(given[n]) for n in names if n in given}
        with suppress(TypeError):  # it allows no weak reference
            self._instances[id(instance)] = weakref.ref(instance), entry

    def _known(self, instance: Any) -> dict[str, Any] | None:
        reference, entry = self._instances.get(id(instance), (None, None))
        return entry if reference and reference() is instance and entry else None

    def describe(self, value: Any) -> Any:
        """None for what is neither of these."""
        self._room = _MOST_PARTS
        try:
            return self._part(value)
        except Exception:  # too large, or an object that does not like to be read
            return None

    def _part(self, value: Any) -> Any:
        kind = type(value)
        self._room -= 1
        if self._room < 0 or hasattr(kind, "grad_fn"):
            raise _IndescribableError
        if kind in SCALARS:
            return {"constant": value} if len(repr(value)) <= _LONGEST_TEXT else None
        if issubclass(kind, (type, FunctionType, BuiltinFunctionType, ModuleType)):
            return _reference(value)
        if kind is MethodType:
            owner = self._known(value.__self__)
            return owner and {"method": value.__name__, "of": owner}
        if kind is functools.partial:
            return {
                "partial": self._part(value.func),
                "items": [self._part(part) for part in value.args],
                "fields": self._fields(value.keywords),
            }
        return self._known(value) or self._made_by_torch(value) or self._container(value)

    def _made_by_torch(self, value: Any) -> Any:
        if not type(value).__module__.startswith(("torch.nn.", "torch.optim.")):
            return None
        if type(value).__module__.endswith(".container") or getattr(value, "inplace", False):
            raise _IndescribableError
        return {"object": _reference(type(value))}

    def _container(self, value: Any) -> Any:
        kind = type(value)
        if hasattr(kind, "__dataclass_fields__") or kind.__name__ in _NAMESPACES:
            return {"record": _reference(kind), "fields": self._fields(vars(value))}
        if issubclass(kind, dict) or kind.__name__ in _SMALL_MAPPINGS:
            if not all(type(key) in SCALARS for key in value) or (not value and kind is not dict):
                return None
            entries = [[key, self._entry(value, key)] for key in value]
            return {"entries": entries, "is_dict": kind is dict}
        if issubclass(kind, (list, tuple)) or (kind.__name__ == "ListConfig"):
            assert isinstance(value, Sequence)
            if len(value) > _LONGEST_LIST:
                return None
            items = [self._part(item) for item in value]
            names = getattr(kind, "_fields", ())
            listing = {"items": items, "is_tuple": issubclass(kind, tuple), "names": names}
            return listing if any(items) or not items else None
        return None

    def _entry(self, mapping: Any, key: Any) -> Any:
        try:
            value = dict.__getitem__(mapping, key) if isinstance(mapping, dict) else mapping[key]
        except Exception:  # such as a value that is still to be interpolated
            return None
        return self._part(value)

    def _fields(self, fields: Any) -> dict[str, Any]:
        return {name: self._part(value) for name, value in fields.items()}


def _reference(code: Any) -> Any:
    """By its file if it is the project's, and otherwise by the shortest name that imports it."""
    if isinstance(code, ModuleType):
        path = own_files.get(getattr(code, "__file__", ""))
        return {"file": path, "name": ""} if path else {"import": code.__name__}
    home, name = getattr(code, "__module__", None) or "", code.__name__
    module = sys.modules.get(home)
    path = own_files.get(getattr(module, "__file__", ""))
    if path:
        found: Any = module
        for part in code.__qualname__.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        return {"file": path, "name": code.__qualname__} if found is code else None
    parts = home.split(".")
    packages = [".".join(parts[: count + 1]) for count in range(len(parts))]
    for package in ("torch.nn.functional", *packages):
        if getattr(sys.modules.get(package), "__dict__", {}).get(name) is code:
            return {"import": f"{package}.{name}"}
    return None
