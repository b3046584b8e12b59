"""Spares the repeats of a long call that lies beside training, as logging and validation do.

Such a call is followed until it has shown what it does: what it hands to unseen code, keeps, or
writes in place. If no loss was made from it, and it neither clears nor freezes anything, then the
same call on a later trip can show nothing new.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Dependency, Machine
from gradfix._interp.records import Binding, Call
from gradfix._interp.shapes import shape
from gradfix._interp.values import Const, Function, Kind, Seq, Term, Value, terms_among
from gradfix._torch import events, spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.plain_values import PlainValues
from gradfix._torch.terms import operation_name

_STEPS_WORTH_SPARING = 150
_TRAINING = spellings.words(
    "grad step zero_grad retain_grad requires_grad requires_grad_ detach_ set_grad_enabled "
    "add_param_group"
)
_STEERING = (events.Toggled, events.Syncs, events.Supposed, events.LateCall)


class _Seen(NamedTuple):
    result: Value
    is_plain: bool  # the result, and all that it has left in older objects
    start: int
    end: int
    dependencies: Sequence[tuple[Dependency, Hashable]]  # each with the shape that it had
    written: set[Binding]
    milestones: int
    times: int


class Repeats:
    def __init__(self, m: Machine, plain: PlainValues) -> None:
        self._m, self._plain = m, plain
        self._long: set[ast.AST] = set()
        self._seen: dict[Hashable, _Seen] = {}
        self._feeding: set[Term] = set()  # all that a backward pass so far was computed from
        self._searched = 0

    def run(self, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        m = self._m
        seen = self._seen.get(_key(m, function, call)) if function.node in self._long else None
        if seen is not None and self._is_spared(seen):
            m.dependencies += (dependency for dependency, _ in seen.dependencies)
            return like_earlier(m, self._plain, seen.result, call)
        start, first, reads, changes = m.time, len(m.log), len(m.dependencies), len(m.changes)
        before = m.live, m.mode, m.milestones
        result = body()
        if m.time - start < _STEPS_WORTH_SPARING or (m.live, m.mode, m.milestones) != before:
            return result
        changed = [change.to for change in m.changes[changes:] if change.born < start]
        if None in changed or any(map(_steers_training, m.log[first:])):
            return result
        left = (change.value if isinstance(change, Binding) else change for change in changed)
        self._long.add(function.node)
        self._seen[_key(m, function, call)] = _Seen(
            m.snapshot(result, call.node),
            all(map(self._plain.holds, (result, *left))),
            start,
            m.time,
            [(entry, shape(entry[2].value)) for entry in m.older_reads(reads, start)],
            {change for change in changed if isinstance(change, Binding)},
            m.milestones,
            seen.times + 1 if seen else 1,
        )
        return result

    def _is_spared(self, seen: _Seen) -> bool:
        """What it wrote must be its own affair, and what it reads from others as it was."""
        if not seen.is_plain:
            is_tried = seen.times > 1 and self._m.milestones > seen.milestones
            if not is_tried or self._has_fed_a_loss(seen):
                return False
        return all(binding.last_read <= seen.end for binding in seen.written) and all(
            cells[key] in seen.written or shape(cells[key].value) == earlier
            for (cells, key, _), earlier in seen.dependencies
        )

    def _has_fed_a_loss(self, seen: _Seen) -> bool:
        log, feeding = self._m.log, self._feeding
        waiting = [term for term in log[self._searched :] if _is_pass(term)]
        self._searched = len(log)
        for term in waiting:
            if term not in feeding:
                feeding.add(term)
                waiting += terms_among((term.receiver, *term.args, *term.kwargs.values()))
        return any(seen.start < term.time <= seen.end and term.trip for term in feeding)


def like_earlier(m: Machine, plain: PlainValues, earlier: Value, call: Call) -> Value:
    """A test of it may come out otherwise. It may share a graph with the earlier result."""
    if isinstance(earlier, Const) or not (plain.holds(earlier) or terms_among([earlier])):
        return earlier
    if isinstance(earlier, Seq) and all(guard == TRUE for guard, _ in earlier.entries):
        entries = [(TRUE, like_earlier(m, plain, entry, call)) for _, entry in earlier.entries]
        return Seq(earlier.kind, entries, m.time, earlier.is_exact, names=earlier.names)
    is_data = PlainValues(m).holds(earlier)
    return m.note(events.Data(), call.node) if is_data else m.unknown(call.node, earlier)


def may_steer_training(names: frozenset[str]) -> bool:
    return not _TRAINING.isdisjoint(names) or any(name.startswith("register_") for name in names)


def _is_pass(term: Term) -> bool:
    is_call = term.kind is Kind.CALL or term.kind is Kind.METHOD
    return is_call and operation_name(term) in spellings.BACKWARD_CALLS


def _steers_training(term: Term) -> bool:
    if term.kind is Kind.EVENT:
        return isinstance(term.event, _STEERING)
    name = operation_name(term)
    if name in _TRAINING or name.startswith("register_"):
        return True
    is_call = term.kind in (Kind.CALL, Kind.METHOD, Kind.SKIPPED)
    return is_call and (by_name.may_freeze(name) or by_name.may_clear(name))


def _key(m: Machine, function: Function, call: Call) -> Hashable:
    sites = tuple(execution.node for execution in m.execution.stack())
    given = map(shape, (*call.args, *call.kwargs.values()))
    return shape(function), call.node, sites, bool(m.mode), *given
