"""An interpreter that takes what a run has seen where it would otherwise have an unknown."""

from __future__ import annotations

import ast
from functools import cached_property

from gradfix._interp.described import SETTINGS, Builder
from gradfix._interp.facts import Sighting, SiteKey, site_key
from gradfix._interp.guards import TRUE
from gradfix._interp.interpreter import Interpreter
from gradfix._interp.records import Call
from gradfix._interp.values import Const, Instance, Kind, Term, Value

_OBSERVED = (ast.Call, ast.Attribute, ast.Subscript, ast.Name)
_CODE = ("import", "file", "method", "partial", "instance")


class InformedInterpreter(Interpreter):
    @cached_property
    def _latest(self) -> dict[ast.AST, Value]:
        return {}

    @cached_property
    def _times(self) -> dict[ast.AST, int | None]:
        """How often each expression has surely been evaluated; None once that is uncertain."""
        return {}

    @cached_property
    def _keys(self) -> dict[ast.AST, SiteKey]:
        return {}

    def evaluate(self, node: ast.expr) -> Value:
        value = super().evaluate(node)
        if isinstance(node, _OBSERVED):
            time = self._count(node)
            if type(value) is Term and value.kind is not Kind.IMPORT:
                value = self._observed(node, value, time) or value
        self._latest[node] = value
        return value

    def _count(self, node: ast.expr) -> int | None:
        expected = self.guards.plausible(self.live)
        if not expected:
            return None
        time = self._times.get(node, 0) if expected == TRUE and not self.lateness else None
        self._times[node] = None if time is None else time + 1
        return time

    def _observed(self, node: ast.expr, term: Term, time: int | None) -> Value | None:
        assert self.facts is not None
        is_call = term.node is node and term.kind in (Kind.CALL, Kind.METHOD)
        if is_call and term.is_statement:
            self._forget_settings(node)
        if node not in self._keys:
            file = self.frame.file
            self._keys[node] = site_key(file.path, file.tree, node)
        operands = [node.slice] if isinstance(node, ast.Subscript) else getattr(node, "args", [])
        constants = (self._latest.get(operand) for operand in operands[:2])
        given = [value.value if isinstance(value, Const) else None for value in constants]
        sighting = self.facts.look_up(self._keys[node], given, time)
        if sighting is None or not self._may_stand(sighting) or not self.library.is_foreign(term):
            return None
        call = self._arguments(node) if is_call and isinstance(node, ast.Call) else None
        return Builder(self, node, call).value(sighting.value)

    def _may_stand(self, sighting: Sighting) -> bool:
        """Code and settings last. What else a call gave is known only of the program's set-up."""
        described = sighting.value or {}
        if sighting.is_setting or any(kind in described for kind in _CODE):
            return True
        is_empty = any(described.get(kind) == [] for kind in ("items", "entries"))
        is_passing = isinstance(described.get("constant", 0), float | None)
        trips = self.trip.stack() if self.trip else ()
        is_set_up = not self.milestones and all(trip.loop.is_listed for trip in trips)
        return is_set_up and not is_empty and not is_passing

    def _arguments(self, node: ast.Call) -> Call:
        args = [self._latest[a] for a in node.args if a in self._latest]
        return Call(node, args, {k.arg: self._latest[k.value] for k in node.keywords if k.arg})

    def _forget_settings(self, node: ast.expr) -> None:
        """As after `cfg.merge_from_file(path)`. What is read later has been observed too."""
        owner = getattr(getattr(node, "func", None), "value", None)
        for operand in (owner, *getattr(node, "args", ())[:1] * (owner is not None)):
            value = self._latest.get(operand) if operand else None
            if isinstance(value, Instance) and SETTINGS in value.cls.outside_bases:
                value.contents = None
