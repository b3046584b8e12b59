"""Spares the second walk through a network's forward pass, which is most of a run's steps.

A pass that only computes is condensed once into a plan: which layers and inputs each output
depends on. Later calls with like arguments log one term, which the replay expands from the plan.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from gradfix._interp.machine import Dependency, Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Seq,
    Term,
    Value,
    dotted_name,
    terms_among,
    terms_in,
)
from gradfix._torch import operations, spellings
from gradfix._torch.events import (
    DirectCall,
    Idle,
    Output,
    Plain,
    Planned,
    Rerun,
)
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

_TERMS_WORTH_A_PLAN = 6
_COMPUTING = (
    Kind.CALL,
    Kind.METHOD,
    Kind.OPERATOR,
    Kind.UPDATE,
    Kind.ITEM,
    Kind.ATTRIBUTE,
    Kind.ELEMENT,
)
_NEUTRAL = (Kind.IMPORT, Kind.FREE, Kind.UNKNOWN)
_NO_GRAPH = (Effect.DETACH, Effect.COPY, Effect.FRESH, Effect.NUMBER)


@dataclass(slots=True)
class Part:
    """All of a pass that exactly the same outputs depend on."""

    layers: list[tuple[Term, bool]] = field(default_factory=list)  # with: follows another layer
    slots: set[int] = field(default_factory=set)
    saved_slots: dict[int, Term] = field(default_factory=dict)  # with the layer that saves it
    outside: list[Term] = field(default_factory=list)  # such as a parameter held on `self`
    saves: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Plan:
    owner: Instance
    parts: dict[int, Part]  # by the outputs that depend on them, as a bit set
    outputs: list[Value]
    result: Value
    dependencies: list[Dependency]
    state: Hashable  # of hooks and modes, when it was made
    unknown: list[Term]  # the calls in it that have no model


class Shortcuts:
    def __init__(self, excluded: frozenset[str]) -> None:
        self.excluded = excluded  # classes whose insides matter
        self._plans: dict[Hashable, Plan] = {}
        self.made: list[Plan] = []

    def run(
        self,
        m: Machine,
        instance: Instance,
        call: Call,
        state: Hashable,
        forward: Callable[[], Value],
    ) -> Value:
        slots: list[Value] = []
        signature = _signature(Seq.of(*call.args, *call.kwargs.values()), slots)
        if signature is None or call.is_open or instance.cls.name in self.excluded:
            return forward()
        key = (instance, signature, *call.kwargs, *(slots.index(slot) for slot in slots))
        plan = self._plans.get((key, True)) or (None if m.mode else self._plans.get((key, False)))
        if plan is not None and plan.state == state and m.still_holds(plan.dependencies):
            return self._repeat(m, plan, call, slots)
        first, start, live, mode, milestones = len(m.log), m.time, m.live, m.mode, m.milestones
        with m.noting_dependencies() as dependencies:
            result = forward()
        terms = m.log[first:]
        outputs: list[Value] = []
        is_pure = m.live == live and m.milestones == milestones and not m.has_changed_since(start)
        if not is_pure or len(terms) < _TERMS_WORTH_A_PLAN or not _signature(result, outputs):
            return result
        if not outputs or not all(self._only_computes(term, live, mode) for term in terms):
            return result
        if (parts := self._condensed(terms, slots, outputs)) is not None:
            older = [entry for entry in dependencies if entry[2].time <= start]
            unknown = [inner for term in terms for inner in _unknown_in(term)]
            plan = Plan(
                instance, parts, outputs, m.snapshot(result, call.node), older, state, unknown
            )
            self._plans[key, bool(mode)] = plan
            given = [Seq.of(*slots), Seq.of(*outputs)]
            m.note(Planned(plan), call.node, instance.shadow, given)
            self.made.append(plan)
        return result

    def _repeat(self, m: Machine, plan: Plan, call: Call, slots: list[Value]) -> Value:
        whole = m.note(Rerun(plan), call.node, plan.owner.shadow, slots)
        outputs = (
            m.note(Output(i), call.node, whole, [like]) for i, like in enumerate(plan.outputs)
        )
        return _filled(plan.result, outputs, m.time)

    def _only_computes(self, term: Term, live: int, mode: int) -> bool:
        if term.kind is Kind.EVENT:
            if isinstance(term.event, Rerun):  # its parts must not be taken for one
                return len(term.event.plan.outputs) == 1 and term.mode == mode
            return isinstance(term.event, (DirectCall, Planned, Output, Idle, Plain))
        if term.kind not in _COMPUTING or term.mode != mode:
            return term.kind in _NEUTRAL and not term.args
        name = operation_name(term)
        if term.kind is not Kind.OPERATOR and _is_special(name):
            return False
        if _drops_graph_in_part(term):
            return False
        return term.guard == live or effect_of(term) not in _NO_GRAPH[:2]

    def _condensed(
        self, terms: Sequence[Term], slots: list[Value], outputs: Sequence[Value]
    ) -> dict[int, Part] | None:
        start = terms[0].time
        slot_of = {term: index for index, slot in enumerate(slots) for term in terms_in(slot)}
        needed: dict[Term, int] = {}
        for index, output in enumerate(outputs):
            for term in terms_in(output):
                if term.time < start:
                    return None  # it hands back what it was given
                needed[term] = needed.get(term, 0) | 1 << index
        deep: set[Term] = set()
        inputs = {term: _inputs(term) for term in terms}
        layers = {term: _layer_of(term) for term in terms}
        for term in terms:
            for inner in inputs[term]:
                is_layer = layers[inner] if inner in layers else _layer_of(inner)
                if is_layer or inner in deep or isinstance(inner.event, Output):
                    deep.add(term)
        parts: dict[int, Part] = {}
        for term in reversed(terms):
            if not (users := needed.get(term, 0)):
                continue
            part = parts.get(users) or parts.setdefault(users, Part())
            if (layer := layers[term]) is not None:
                if layer in slot_of:
                    return None
                part.layers.append((layer, term in deep))
            event = term.event
            for inner_part in event.plan.parts.values() if isinstance(event, Rerun) else ():
                part.layers += [
                    (inner, is_deep or term in deep) for inner, is_deep in inner_part.layers
                ]
                part.outside += inner_part.outside
            part.saves = part.saves or _saves(term)
            for given, saver in _saved_arguments(term, layer):
                if isinstance(given, Term) and given in slot_of:
                    part.saved_slots[slot_of[given]] = saver
            for inner in inputs[term]:
                if inner in slot_of:
                    part.slots.add(slot_of[inner])
                elif inner.time < start or _is_field(inner, start, slot_of):
                    part.outside.append(inner)
                else:
                    needed[inner] = needed.get(inner, 0) | users
        return parts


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
    return terms_among((term.receiver, *term.args, *term.kwargs.values()))


_SPECIAL = spellings.words(
    "grad parameters step zero_grad retain_grad checkpoint apply set_grad_enabled"
)


@cache
def _is_special(name: str) -> bool:
    is_listed = name in _SPECIAL or name.startswith("register_")
    return is_listed or name.endswith("_") or by_name.may_freeze(name)


_SIZE_ONLY = spellings.words(
    "view_as expand_as reshape_as type_as to type view reshape expand repeat"
)
_STATISTICS = spellings.words("mode mean stddev variance")  # some distributions' have no graph


def _drops_graph_in_part(term: Term) -> bool:
    if term.kind is Kind.ATTRIBUTE:
        return term.name in _STATISTICS
    operation = operation_of(term)
    if operation is None or not operations.has_results_without_graph(operation):
        return False
    is_pooling = not any(form.fields for form in operation.forms.values())
    return not is_pooling or gives_tuple(term, operation)


def _saves(term: Term) -> bool:
    if isinstance(term.event, Rerun):
        return any(part.saves for part in term.event.plan.parts.values())
    operation = operation_of(term)
    return operations.always_saves(operation) if operation else _layer_of(term) is not None


def _saved_arguments(term: Term, layer: Term | None) -> Iterator[tuple[Value, Term]]:
    """Those that a layer saves for the gradient of its weight."""
    if isinstance(term.event, Rerun):
        for part in term.event.plan.parts.values():
            yield from ((term.args[slot], saver) for slot, saver in part.saved_slots.items())
    elif layer is not None and term.args and (operation := operation_of(term)):
        is_saved = all("weight" in form.saves.get("0", ()) for form in operation.forms.values())
        if is_saved and option_of(layer, "padding_mode") is None:
            yield term.args[0], layer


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


def _is_field(term: Term, start: int, slots: dict[Term, int]) -> bool:
    """Whether this reads a part of something older, as `self.layer.weight` does."""
    while term.kind is Kind.ATTRIBUTE and isinstance(term.receiver, Term):
        term = term.receiver
        if term.time < start:
            return term not in slots
    return False


def _signature(value: Value, slots: list[Value]) -> Hashable | None:
    """The value with its tensors left open, which are added to `slots`."""
    if type(value) is Term or (
        type(value) is Choice and all(isinstance(option, Term) for _, option in value.options)
    ):
        slots.append(value)
        return "tensor"
    if isinstance(value, Const):
        return (repr(value.value),)
    if isinstance(value, Count):
        return (value.witness, value.is_exact)
    if not isinstance(value, Seq) or value.names or any(guard != 1 for guard, _ in value.entries):
        return None
    inner = [_signature(entry, slots) for _, entry in value.entries]
    return None if None in inner else (value.kind, *inner)


def _filled(template: Value, outputs: Iterator[Term], time: int) -> Value:
    if isinstance(template, Seq):
        entries = [(guard, _filled(entry, outputs, time)) for guard, entry in template.entries]
        return Seq(template.kind, entries, time, template.is_exact)
    return next(outputs) if isinstance(template, (Term, Choice)) else template
