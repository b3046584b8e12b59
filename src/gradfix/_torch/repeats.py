"""Spares the repeats of a long call that lies beside training, as logging and validation do.

Such a call is followed until its function has spent an allowance. If no loss was made from it, and
it neither clears nor freezes anything, the guess is that the same call shows nothing new later.
A function that sets all up and trains, as a search for settings calls it, is treated alike.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Binding, Call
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
    dotted_name,
    terms_among,
)
from gradfix._torch import events, operations, spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import SHAPE_THE_RUN, Belief
from gradfix._torch.plain_values import PlainValues
from gradfix._torch.terms import operation_name

_STEPS_WORTH_SPARING = 100
_STEPS_FOR_A_FUNCTION = 1_500
_STEPS_FOR_A_WHOLE_RUN = 10_000
_STEPS_OF_A_SMALL_PROGRAM = 8_000  # in which nothing is spared
_TRAINING = spellings.words(
    "grad step zero_grad retain_grad requires_grad requires_grad_ detach_ set_grad_enabled "
    "add_param_group"
)
_OF_TEXT_AND_LISTS = spellings.words("split index copy")
_STEERING = (events.Toggled, events.Syncs, events.Supposed, events.LateCall)


class _Seen(NamedTuple):
    result: Value
    has_no_graph: bool  # the result, and all that it has left in older objects
    start: int
    end: int
    milestones: int


class Repeats:
    def __init__(self, m: Machine, plain: PlainValues) -> None:
        self._m, self._plain = m, plain
        self._spent: Counter[ast.AST] = Counter()
        self._seen: dict[Hashable, _Seen] = {}
        self._whole_runs: dict[ast.AST, Value] = {}  # with their results
        self._feeding: set[Term] = set()  # all that a backward pass so far was computed from
        self._searched = 0

    def beside_training(self, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        m = self._m
        if self._spent[function.node] > _STEPS_FOR_A_FUNCTION:
            seen = self._seen.get(function.node) or self._seen.get(_key(m, function, call))
            if seen is not None and self._is_spared(seen):
                return self._spared(seen.result, call)
        start, first, changes = m.time, len(m.log), len(m.changes)
        before = m.mode, m.milestones
        result = body()
        if m.time - start < _STEPS_WORTH_SPARING or (m.mode, m.milestones) != before:
            return result
        if function.name == "__init__" or not _is_data(result):
            return result
        if any(map(_steers_training, m.log[first:])):
            return result
        changed = (change.to for change in m.changes[changes:] if change.born < start)
        left = (change.value if isinstance(change, Binding) else change for change in changed)
        is_clerical = not any(map(_is_about_tensors, m.log[first:]))
        has_no_graph = is_clerical or not m.mode or all(map(self._plain.holds, (result, *left)))
        self._spent[function.node] += m.time - start
        key = (
            function.node
            if is_clerical and not isinstance(result, Const)
            else _key(m, function, call)
        )
        self._seen[key] = _Seen(
            m.snapshot(result, call.node), has_no_graph, start, m.time, m.milestones
        )
        return result

    def training(self, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        m = self._m
        if function.node in self._whole_runs:
            return self._spared(self._whole_runs[function.node], call)
        start, first, milestones = m.time, len(m.log), m.milestones
        is_plausible = m.guards.plausible(m.live)
        result = body()
        if m.time - start > _STEPS_FOR_A_WHOLE_RUN and m.milestones > milestones and is_plausible:
            makers = (dotted_name(term.receiver) for term in m.log[first:])
            if any(map(spellings.is_optimizer_class, makers)):
                self._whole_runs[function.node] = m.snapshot(result, call.node)
        return result

    def _spared(self, earlier: Value, call: Call) -> Value:
        self._m.note(events.Supposed(Belief.REPEATS), call.node)
        return _like_earlier(self._m, self._plain, earlier, call)

    def _is_spared(self, seen: _Seen) -> bool:
        if self._m.time < _STEPS_OF_A_SMALL_PROGRAM:
            return False
        is_tried = self._m.milestones > seen.milestones
        return seen.has_no_graph or (is_tried and not self._has_fed_a_loss(seen))

    def _has_fed_a_loss(self, seen: _Seen) -> bool:
        log, feeding = self._m.log, self._feeding
        waiting = [term for term in log[self._searched :] if _is_pass(term)]
        self._searched = len(log)
        for term in waiting:
            if term not in feeding:
                feeding.add(term)
                waiting += terms_among((term.receiver, *term.args, *term.kwargs.values()))
        return any(seen.start < term.time <= seen.end and term.trip for term in feeding)


def _key(m: Machine, function: Function, call: Call) -> Hashable:
    """With gradients on, what a call does depends more on who makes it, and on which network."""
    if not m.mode:
        return function.node, call.node
    owner = call.argument(0) if isinstance(call.argument(0), Instance) else None
    return function.node, call.node, owner, *(e.node for e in m.execution.stack())


def _is_data(result: Value, depth: int = 3) -> bool:
    """No stand-in can be made for an object or a function."""
    if isinstance(result, Seq | Choice):
        parts = result.entries if isinstance(result, Seq) else result.options
        return not depth or all(_is_data(part, depth - 1) for _, part in parts)
    return isinstance(result, Term | Const | Count | Table)


def _like_earlier(m: Machine, plain: PlainValues, earlier: Value, call: Call) -> Value:
    """A test of it may come out otherwise. Any graph in it is not the earlier result's."""
    if isinstance(earlier, Const) or not (plain.holds(earlier) or terms_among([earlier])):
        return earlier
    if isinstance(earlier, Seq) and all(guard == TRUE for guard, _ in earlier.entries):
        entries = [(TRUE, _like_earlier(m, plain, entry, call)) for _, entry in earlier.entries]
        return Seq(earlier.kind, entries, m.time, earlier.is_exact, names=earlier.names)
    is_data = PlainValues(m).holds(earlier)
    return m.note(events.Data(), call.node) if is_data else m.unknown(call.node, *call.args)


def may_steer_training(names: frozenset[str]) -> bool:
    return not _TRAINING.isdisjoint(names) or any(name.startswith("register_") for name in names)


def _is_about_tensors(term: Term) -> bool:
    if term.kind is Kind.CALL:
        name = dotted_name(term.receiver)
        return name.startswith("torch.") or not (
            name or by_name.is_tokenizer(by_name.name_of(term.receiver))
        )
    is_method = term.kind is Kind.METHOD and term.name not in _OF_TEXT_AND_LISTS
    return (
        term.kind is Kind.SKIPPED
        or isinstance(term.event, events.Rerun)
        or (is_method and operations.method(term.name) is not None)
    )


def _is_pass(term: Term) -> bool:
    is_call = term.kind is Kind.CALL or term.kind is Kind.METHOD
    return is_call and operation_name(term) in spellings.BACKWARD_CALLS


def _steers_training(term: Term) -> bool:
    if term.kind is Kind.EVENT:
        is_sparing = isinstance(term.event, events.Supposed) and term.event.belief in SHAPE_THE_RUN
        return isinstance(term.event, _STEERING) and not is_sparing
    name = operation_name(term)
    if name in _TRAINING or name.startswith("register_"):
        return True
    is_call = term.kind in (Kind.CALL, Kind.METHOD, Kind.SKIPPED)
    return is_call and (by_name.may_freeze(name) or by_name.may_clear(name))
