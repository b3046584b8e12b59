"""Spares the second walk through a network's forward pass, which is most of a run's steps.

A pass that only computes is condensed once into a plan. Later calls with like arguments log one
term, which the replay expands from the plan.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import NamedTuple

from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Dependency, Machine
from gradfix._interp.records import Call
from gradfix._interp.shapes import shape
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Function,
    Instance,
    Kind,
    Seq,
    Table,
    Term,
    Value,
)
from gradfix._torch.events import Output, Planned, Rerun
from gradfix._torch.plans import Plan, condensed

_TERMS_WORTH_A_PLAN = 6
_TERMS_OF_A_LONG_METHOD = 40  # a repair may have to look into a short one, such as a loss


class _Shortcut(NamedTuple):
    plan: Plan
    result: Value
    dependencies: list[Dependency]


class Shortcuts:
    def __init__(self, excluded: frozenset[str]) -> None:
        self.excluded = excluded  # classes whose insides matter
        self._known: dict[Hashable, _Shortcut] = {}
        self.made: list[Plan] = []

    def run(
        self,
        m: Machine,
        instance: Instance,
        call: Call,
        state: Hashable,
        forward: Callable[[], Value],
        method: Function | None = None,
    ) -> Value:
        """`state` is that of hooks and modes. `method` is given for any but `forward`."""
        slots: list[Value] = []
        signature = _signature(m, Seq.of(*call.args, *call.kwargs.values()), slots, None)
        if signature is None or call.is_open or instance.cls.name in self.excluded:
            return forward()
        sharing = (slots.index(slot) for slot in slots)
        key = (instance, method and method.node, state, signature, *call.kwargs, *sharing)
        known = self._known.get((key, True)) or (None if m.mode else self._known.get((key, False)))
        if known and all(cells[name] is binding for cells, name, binding in known.dependencies):
            return _repeat(m, known, call, slots)
        first, start, reads = len(m.log), m.time, len(m.dependencies)
        live, mode, milestones = m.live, m.mode, m.milestones
        result = forward()
        terms = m.log[first:]
        outputs: list[Value] = []
        if len(terms) < (_TERMS_OF_A_LONG_METHOD if method else _TERMS_WORTH_A_PLAN):
            return result
        if m.live != live or m.milestones != milestones or m.has_changed_since(start):
            return result
        joined = _joined(m, result)
        if not _signature(m, joined, outputs, start) or not outputs:
            return result
        plan = condensed(instance, terms, slots, outputs, live, mode)
        if plan is not None and (plan.parts or not method):
            older = m.older_reads(reads, start)
            template = _filled(m, joined, iter(outputs), call)
            self._known[key, bool(mode)] = _Shortcut(plan, template, older)
            m.note(Planned(plan), call.node, instance.shadow, [Seq.of(*slots), Seq.of(*outputs)])
            self.made.append(plan)
        return result


def _repeat(m: Machine, known: _Shortcut, call: Call, slots: list[Value]) -> Value:
    m.dependencies += known.dependencies
    whole = m.note(Rerun(known.plan), call.node, known.plan.owner.shadow, slots)
    outputs = (
        m.note(Output(i), call.node, whole, [like]) for i, like in enumerate(known.plan.outputs)
    )
    return _filled(m, known.result, outputs, call)


def _signature(m: Machine, value: Value, slots: list[Value], start: int | None) -> Hashable | None:
    """The value with its tensors left open, which are added to `slots`. For a result, `start` is
    when its call began."""
    if type(value) is Term:
        slots.append(value)
        return "tensor"
    if isinstance(value, Const):
        return (repr(value.value),)
    if isinstance(value, Count):
        return (value.witness, value.is_exact)
    if isinstance(value, Choice):
        return _signature_of_choice(value, slots, is_result=start is not None)
    if isinstance(value, Instance) and start is None:
        return value
    kind, entries = _entries(value, start)
    if kind is None or not all(g == TRUE or m.guards.implies(m.live, g) for g, _ in entries):
        return None
    inner = [_signature(m, entry, slots, start) for _, entry in entries]
    return None if None in inner else (kind, *inner)


def _signature_of_choice(choice: Choice, slots: list[Value], *, is_result: bool) -> Hashable | None:
    others = [option for _, option in choice.options if not isinstance(option, Term)]
    if others and (is_result or not all(isinstance(option, Const) for option in others)):
        return None
    slots.append(choice)
    return frozenset(map(shape, others)) or "tensor"


def _joined(m: Machine, result: Value) -> Value:
    """Several tuples or records of one form as one, with a choice in each place."""
    if not isinstance(result, Choice):
        return result
    first = result.options[0][1]
    forms = [_entries(option, 0) for _, option in result.options]
    alike = {
        (kind, len(entries), getattr(o, "cls", 0))
        for (kind, entries), (_, o) in zip(forms, result.options, strict=True)
    }
    if (
        len(alike) > 1
        or forms[0][0] is None
        or not all(
            m.guards.implies(guard, own)
            for (guard, _), (_, entries) in zip(result.options, forms, strict=True)
            for own, _ in entries
        )
    ):
        return result
    guards = [guard for guard, _ in result.options]
    columns = zip(*(entries for _, entries in forms), strict=True)
    values = [
        m.choose(zip(guards, (value for _, value in column), strict=True)) for column in columns
    ]
    if isinstance(first, Seq):
        return Seq(first.kind, [(TRUE, value) for value in values], m.time, first.is_exact)
    assert isinstance(first, Table | Instance)
    joined = replace(first, cells={})
    for key, value in zip(first.cells, values, strict=True):
        m.write(joined.cells, key, value, m.live)
    return joined


def _entries(value: Value, start: int | None) -> tuple[Hashable, list[tuple[int, Value]]]:
    if isinstance(value, Seq) and not value.names:
        return value.kind, value.entries
    if isinstance(value, Table):
        is_plain = all(isinstance(key, Const) for key in value.keys.values())
        is_plain &= not value.factory and not value.fields_of
    elif isinstance(value, Instance) and start is not None:
        is_plain = value.shadow.time > start and not value.cls.outside_bases
    else:
        return None, []
    cells = value.cells
    return tuple(cells) if is_plain else None, [(c.guard, c.value) for c in cells.values()]


def _filled(m: Machine, template: Value, outputs: Iterator[Value], call: Call) -> Value:
    if isinstance(template, Seq):
        entries = [(TRUE, _filled(m, entry, outputs, call)) for _, entry in template.entries]
        return Seq(template.kind, entries, m.time, template.is_exact)
    copy: Table | Instance
    if isinstance(template, Table):
        copy = Table(m.time, keys=dict(template.keys), is_exact=template.is_exact)
    elif isinstance(template, Instance):
        copy = Instance(template.cls, m.emit(Kind.UNKNOWN, call.node, template.shadow.name))
    else:
        return next(outputs) if isinstance(template, (Term, Choice)) else template
    for key, cell in template.cells.items():
        m.write(copy.cells, key, _filled(m, cell.value, outputs, call), m.live)
    return copy
