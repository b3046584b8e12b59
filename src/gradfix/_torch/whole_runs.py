"""Follows once a function that takes only settings, sets all up, and trains.

A search for settings calls it in a loop, and other scripts wrap it. Those calls show nothing new.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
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
)
from gradfix._torch import spellings
from gradfix._torch.plain_values import PlainValues
from gradfix._torch.repeats import like_earlier

_STEPS_OF_A_WHOLE_RUN = 3_000


class WholeRuns:
    def __init__(self, followed_elsewhere: frozenset[Hashable]) -> None:
        self._elsewhere = followed_elsewhere
        self.followed: dict[Hashable, Value] = {}  # with its result
        self.has_spared_one = False  # that was followed elsewhere

    def run(self, m: Machine, function: Function, call: Call, body: Callable[[], Value]) -> Value:
        if function.owner or function.scope.parent is not None:
            return body()
        plain = PlainValues(m, allows_unknown=True)
        if not all(map(plain.holds, (*call.args, *call.kwargs.values()))):
            return body()
        given = [*map(_constants, call.args), *((k, _constants(v)) for k, v in call.kwargs.items())]
        key = (function.scope.file.path, function.name, *given)
        if key in self.followed:
            return like_earlier(m, plain, self.followed[key], call)
        if key in self._elsewhere:
            self.has_spared_one = True
            return m.emit(Kind.FOREIGN, call.node, function.name)
        start, first, reads, live = m.time, len(m.log), len(m.dependencies), m.live
        result = body()
        is_whole = m.time - start > _STEPS_OF_A_WHOLE_RUN and _makes_optimizer(m.log[first:])
        older = (binding.value for _, _, binding in m.older_reads(reads, start))
        if is_whole and m.guards.plausible(live) and not any(_may_train(plain, v) for v in older):
            self.followed[key] = m.snapshot(result, call.node)
        return result


def _makes_optimizer(terms: Sequence[Term]) -> bool:
    return any(spellings.is_optimizer_class(dotted_name(term.receiver)) for term in terms)


def _may_train(plain: PlainValues, value: Value) -> bool:
    """For a variable outside the function."""
    return isinstance(value, Term | Instance | Choice) and not plain.holds(value)


def _constants(value: Value, depth: int = 3) -> Hashable:
    """What in this argument may decide where the function goes."""
    if isinstance(value, Const):
        return repr(value.value)
    if isinstance(value, Count):
        return value.witness if value.is_exact else None
    if isinstance(value, Seq | Choice):
        entries = value.entries if isinstance(value, Seq) else value.options
        parts: list[tuple[Hashable, Value]] = [(None, part) for _, part in entries]
    elif isinstance(value, Table | Instance):
        parts = [(key, cell.value) for key, cell in value.cells.items()]
    else:
        return None
    inner = ((key, _constants(part, depth - 1)) for key, part in parts if depth)
    return frozenset(entry for entry in inner if entry[1] is not None) or None
