"""Condenses a call that only computes: which layers and inputs each of its outputs depends on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gradfix._interp.guards import FALSE
from gradfix._interp.values import Instance, Kind, Term, Value, dotted_name, terms_among, terms_in
from gradfix._torch import operations, spellings
from gradfix._torch.events import Data, DirectCall, Idle, Output, Plain, Planned, Rerun, Whole
from gradfix._torch.guesses import by_name
from gradfix._torch.libraries import readers
from gradfix._torch.operations import Effect
from gradfix._torch.terms import (
    effect_of,
    gives_tuple,
    layer_name,
    operation_name,
    operation_of,
    option_of,
    weights_of,
)

_COMPUTING = frozenset(
    {Kind.CALL, Kind.METHOD, Kind.OPERATOR, Kind.UPDATE, Kind.ITEM, Kind.ATTRIBUTE, Kind.ELEMENT}
)
_LONG = 200  # terms; a shorter call is walked again rather than doubted
_UNSURE = (Kind.PICK, Kind.UNKNOWN)
_NO_GRAPH = (Effect.DETACH, Effect.COPY, Effect.FRESH, Effect.NUMBER)
_SPECIAL = spellings.words(
    "grad parameters step zero_grad retain_grad checkpoint apply set_grad_enabled"
)
_SIZE_ONLY = spellings.words(
    "view_as expand_as reshape_as type_as to type view reshape expand repeat"
)
_STATISTICS = spellings.words("mode mean stddev variance")  # some distributions' have no graph


@dataclass(slots=True)
class Part:
    """All of a pass that exactly the same outputs depend on. A link that is not sure is False."""

    layers: dict[Term, tuple[bool, bool]] = field(default_factory=dict)  # sure; follows another
    slots: dict[int, bool] = field(default_factory=dict)
    outside: dict[Term, bool] = field(default_factory=dict)  # such as a parameter held on `self`
    saved_slots: dict[int, Term] = field(default_factory=dict)  # with the layer that saves it
    saves: bool = False

    def add_layer(self, layer: Term, is_sure: bool, is_deep: bool) -> None:
        was_sure, was_deep = self.layers.get(layer, (False, False))
        self.layers[layer] = is_sure or was_sure, is_deep or was_deep


@dataclass(slots=True, eq=False, repr=False)
class Plan:
    owner: Instance
    parts: dict[int, Part]  # by the outputs that depend on them, as a bit set
    outputs: list[Value]
    unknown: list[Term]  # the calls in it that have no model


class _IrregularError(Exception):
    pass


def condensed(
    owner: Instance,
    terms: Sequence[Term],
    slots: list[Value],
    outputs: list[Value],
    live: int,
    mode: int,
) -> Plan | None:
    """None if it does more than compute, or if a plan could not say what it does."""
    try:
        call = _Call(terms, slots)
        for term in terms:
            call.admit(term, live, mode)
        return Plan(owner, call.parts(outputs), outputs, call.unknown)
    except _IrregularError:
        return None


class _Call:
    def __init__(self, terms: Sequence[Term], slots: list[Value]) -> None:
        self._terms, self._start = terms, terms[0].time
        self._slot_of = {term: index for index, slot in enumerate(slots) for term in terms_in(slot)}
        self._inputs: dict[Term, Sequence[Term]] = {}
        self._layers: dict[Term, Term] = {}
        self._deep: set[Term] = set()  # that follow a layer
        self._constant: set[Term] = set()  # that can have no graph
        self._aliasing: set[Term] = set()  # of those, the ones that may share older memory
        self._sometimes_cut: set[int] = set()
        self.unknown: list[Term] = []
        self._users: dict[Term, tuple[int, int]] = {}  # the outputs that may depend, and that do
        self._outputs: dict[Term, dict[int, Term]] = {}  # of each inner rerun
        self._parts: dict[int, Part] = {}

    def admit(self, term: Term, live: int, mode: int) -> None:
        kind, event = term.kind, term.event
        if kind is Kind.IMPORT or isinstance(event, Data | DirectCall | Planned | Plain):
            self._constant.add(term)
            return
        if isinstance(event, Whole) or (kind is Kind.METHOD and term.name == "parameters"):
            return  # mostly for a device or a type; no output may depend on it
        is_known = kind in _COMPUTING or kind in _UNSURE or kind is Kind.FREE
        if effect_of(term) is Effect.DETACH or (self._aliasing and self._follows_alias(term)):
            self._aliasing.add(term)
        if kind is Kind.SET_ITEM or (kind is not Kind.OPERATOR and _is_special(term)):
            if not self._only_writes_constants(term):
                raise _IrregularError
        elif not is_known and not isinstance(event, Rerun | Output | Idle):
            raise _IrregularError
        if term.mode not in (mode, FALSE) or _drops_graph_in_part(term):
            raise _IrregularError
        is_unrecorded = term.mode != mode
        if (is_unrecorded or effect_of(term) in _NO_GRAPH[:2]) and term.guard != live:
            cut = [given for given in _given(term) if given not in self._constant]
            if cut and (len(self._terms) < _LONG or not all(t in self._slot_of for t in cut)):
                raise _IrregularError
            self._sometimes_cut.update(self._slot_of[given] for given in cut)
        self.unknown += _unknown_in(term)
        if is_unrecorded and kind not in (Kind.ATTRIBUTE, Kind.ITEM, Kind.ELEMENT):
            if operation_of(term) is None or kind is Kind.UPDATE:  # it may give back its input
                raise _IrregularError
            self._constant.add(term)
            return
        inputs = self._inputs[term] = [t for t in _inputs(term) if t not in self._constant]
        if (layer := _layer_of(term)) is not None:
            self._layers[term] = layer
        elif not inputs and not isinstance(event, Rerun) and kind is not Kind.FREE:
            self._constant.add(term)
        if isinstance(event, Output) and isinstance(term.receiver, Term):
            self._outputs.setdefault(term.receiver, {})[event.index] = term
        if any(map(self._is_past_layer, inputs)):
            self._deep.add(term)

    def _is_past_layer(self, term: Term) -> bool:
        if term.time < self._start:
            return _layer_of(term) is not None or isinstance(term.event, Output)
        return term in self._layers or term in self._deep or isinstance(term.event, Output)

    def _only_writes_constants(self, term: Term) -> bool:
        """As a mask that is made and then filled does."""
        is_write = term.kind is Kind.SET_ITEM or effect_of(term) is not None
        name = operation_name(term)
        if not is_write or by_name.may_freeze(name) or term in self._aliasing:
            return False
        return self._constant.issuperset(_given(term))

    def _follows_alias(self, term: Term) -> bool:
        return not self._aliasing.isdisjoint(_given(term))

    def parts(self, outputs: Sequence[Value]) -> dict[int, Part]:
        for index, output in enumerate(outputs):
            for term in terms_in(output):
                if term.time < self._start:
                    raise _IrregularError  # it hands back what it was given
                self._need(term, 1 << index, 1 << index)
        for term in reversed(self._terms):
            if term not in self._users or term in self._constant:
                continue
            if term not in self._inputs:
                raise _IrregularError
            if isinstance(term.event, Rerun):
                self._add_rerun(term, term.event.plan)
            else:
                self._add(term, *self._users[term])
        return self._parts

    def _need(self, term: Term, users: int, sure: int) -> None:
        before = self._users.get(term, (0, 0))
        self._users[term] = before[0] | users, before[1] | sure

    def _part(self, users: int, sure: int) -> Part:
        if sure not in (0, users):
            raise _IrregularError
        return self._parts.get(users) or self._parts.setdefault(users, Part())

    def _add(self, term: Term, users: int, sure: int) -> None:
        part, layer = self._part(users, sure), self._layers.get(term)
        if layer is not None:
            if layer in self._slot_of:
                raise _IrregularError
            part.add_layer(layer, bool(sure), term in self._deep)
            if sure and _saves_input(term, layer):
                self._save(part, term.args[0], layer)
        operation = operation_of(term)
        saves = operations.always_saves(operation) if operation else layer is not None
        part.saves |= saves and bool(sure)
        self._link(part, self._inputs[term], users, 0 if term.kind in _UNSURE else sure)

    def _add_rerun(self, term: Term, plan: Plan) -> None:
        for outputs, inner in plan.parts.items():
            users = sure = 0
            for index, output in self._outputs[term].items():
                if outputs >> index & 1 and output in self._users:
                    users, sure = users | self._users[output][0], sure | self._users[output][1]
            if not users:
                continue
            part = self._part(users, sure)
            part.saves |= inner.saves and bool(sure)
            for layer, (is_sure, is_deep) in inner.layers.items():
                part.add_layer(layer, is_sure and bool(sure), is_deep or term in self._deep)
            for slot, saver in inner.saved_slots.items() if sure else ():
                self._save(part, term.args[slot], saver)
            for given, is_sure in inner.outside.items():
                part.outside[given] = part.outside.get(given, False) or (is_sure and bool(sure))
            for slot, is_sure in inner.slots.items():
                self._link(part, terms_in(term.args[slot]), users, sure if is_sure else 0)

    def _save(self, part: Part, given: Value, saver: Term) -> None:
        if isinstance(given, Term) and given in self._slot_of:
            part.saved_slots[self._slot_of[given]] = saver

    def _link(self, part: Part, inputs: Sequence[Term], users: int, sure: int) -> None:
        for inner in inputs:
            if (slot := self._slot_of.get(inner)) is not None:
                is_sure = bool(sure) and slot not in self._sometimes_cut
                part.slots[slot] = part.slots.get(slot, False) or is_sure
            elif inner.time < self._start or self._is_field(inner):
                part.outside[inner] = part.outside.get(inner, False) or bool(sure)
            else:
                self._need(inner, users, sure)

    def _is_field(self, term: Term) -> bool:
        """Whether this reads a part of something older, as `self.layer.weight` does."""
        while term.kind is Kind.ATTRIBUTE and isinstance(term.receiver, Term):
            term = term.receiver
            if term.time < self._start:
                return term not in self._slot_of
        return False


def _given(term: Term) -> Iterator[Term]:
    given = terms_among((term.receiver, *term.args, *term.kwargs.values()))
    return (inner for inner in given if inner.kind is not Kind.IMPORT)


def _inputs(term: Term) -> Sequence[Term]:
    name = operation_name(term)
    is_fact = term.kind is Kind.ATTRIBUTE and name in operations.TENSOR_FACTS
    if is_fact or effect_of(term) in _NO_GRAPH or name == "sample":
        return ()
    if readers.only_reads(dotted_name(term.receiver)):
        return ()
    if term.kind is Kind.CALL or term.name == "forward" or isinstance(term.event, (Rerun, Idle)):
        return terms_among((*term.args, *term.kwargs.values()))
    if isinstance(term.event, Output) or name in _SIZE_ONLY:
        return terms_in(term.receiver)
    return list(_given(term))


def _is_special(term: Term) -> bool:
    return _is_special_name(operation_name(term))


@cache
def _is_special_name(name: str) -> bool:
    is_listed = name in _SPECIAL or name.startswith("register_")
    return is_listed or name.endswith("_") or by_name.may_freeze(name)


def _drops_graph_in_part(term: Term) -> bool:
    if term.kind is Kind.ATTRIBUTE:
        return term.name in _STATISTICS
    operation = operation_of(term)
    if operation is None or not operations.has_results_without_graph(operation):
        return False
    is_pooling = not any(form.fields for form in operation.forms.values())
    return not is_pooling or gives_tuple(term, operation)


def _saves_input(term: Term, layer: Term) -> bool:
    """For the gradient of its weight."""
    operation = operation_of(term)
    if operation is None or not term.args or option_of(layer, "padding_mode") is not None:
        return False
    return all("weight" in form.saves.get("0", ()) for form in operation.forms.values())


def _unknown_in(term: Term) -> Sequence[Term]:
    if isinstance(term.event, Rerun):
        return term.event.plan.unknown
    if term.kind not in (Kind.CALL, Kind.METHOD) or operation_of(term) is not None:
        return ()
    maker = dotted_name(term.receiver)
    is_known = readers.only_reads(maker) or maker.startswith("torch.distributions")
    return () if is_known else (term,)


def _layer_of(term: Term) -> Term | None:
    is_run = term.kind is Kind.CALL or (term.kind is Kind.METHOD and term.name == "forward")
    if not is_run or dotted_name(term.receiver):
        return None
    layer = next(iter(terms_in(term.receiver)), None)
    return None if layer and layer_name(layer) and not weights_of(layer) else layer
