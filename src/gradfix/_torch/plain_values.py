"""Tells, before the replay, that a value is mere data: no graph, network or optimizer is in it."""

from __future__ import annotations

from gradfix._interp.machine import Machine
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Range,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
    dotted_name,
)
from gradfix._torch.events import Data, Plain
from gradfix._torch.extent import may_make_networks
from gradfix._torch.libraries import readers
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of, layer_name

_DEPTH = 5


class PlainValues:
    def __init__(self, m: Machine, *, allows_unknown: bool = False) -> None:
        self._m = m
        self._allows_unknown = allows_unknown  # what a library with no model makes from plain data
        self._known: dict[Term, bool] = {}

    def holds(self, value: Value | None, depth: int = _DEPTH) -> bool:
        if value is None or isinstance(value, Const | Count | Range):
            return True
        if isinstance(value, Term):
            if value not in self._known:
                self._known[value] = False  # for an object that holds it
                self._known[value] = self._is_made_plain(value)
            fields = self._m.term_cells.get(value.origin) if self._known[value] else None
            if not fields or depth < _DEPTH - 1:
                return self._known[value]
            parts = [binding.value for cell in fields.values() for binding in bindings_of(cell)]
        elif isinstance(value, Seq | Choice):
            parts = [v for _, v in (value.entries if isinstance(value, Seq) else value.options)]
        elif isinstance(value, Table | Instance):
            parts = [b.value for cell in value.cells.values() for b in bindings_of(cell)]
            if isinstance(value, Instance):
                if not all(map(_is_plain_base, value.cls.outside_bases)):
                    return False
                parts += [value.contents] if value.contents else []
        else:
            return False
        return depth > 0 and all(self.holds(part, depth - 1) for part in parts)

    def _is_made_plain(self, term: Term) -> bool:
        maker = dotted_name(term) or dotted_name(term.receiver)
        if layer_name(term) or term.kind in (Kind.FREE, Kind.FOREIGN, Kind.SKIPPED):
            return False
        if term.kind is Kind.IMPORT:
            if self._allows_unknown and not may_make_networks(maker):
                return True
            return readers.makes_data(maker) and not maker.startswith(("torch.nn", "torch.optim"))
        if isinstance(term.event, Plain | Data) or readers.only_reads(maker):
            return True
        effect = effect_of(term)
        if effect is Effect.NUMBER or (effect is Effect.COPY and term.kind is Kind.METHOD):
            return True
        is_object = term.kind is Kind.EVENT or (term.kind is Kind.UNKNOWN and bool(term.name))
        if maker in ("torch.load", "pickle.load", "pickle.loads"):
            return self._allows_unknown
        if is_object or maker.startswith("torch."):  # a tensor may be made to need a gradient
            return False
        given = (term.receiver, *term.args, *term.kwargs.values())
        return all(self.holds(value, _DEPTH - 2) for value in given)


def _is_plain_base(name: str) -> bool:
    return name.startswith("torch.utils.data") or readers.hands_on(name) or "builtins." in name
