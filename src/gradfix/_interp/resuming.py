"""Generators that `next` or `send` drives: each call runs one from a `yield` to the following one.

A `yield` leaves the body as a `return` does, and notes where to go on. That is a list of steps,
from the rest of the innermost block to the rest of the function.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from gradfix._interp import containers, syntax
from gradfix._interp.conditions import compare, truth
from gradfix._interp.functions import bind_parameters
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Exits, Machine
from gradfix._interp.records import Call, Execution, Frame
from gradfix._interp.values import (
    NONE,
    Const,
    Count,
    Function,
    Option,
    Range,
    Scope,
    Seq,
    Stream,
    Value,
)

_TRIPS_WITHOUT_YIELD = 3


@dataclass(frozen=True)
class _Block:
    statements: tuple[ast.stmt, ...]


@dataclass(frozen=True)
class _Loop:
    node: ast.For | ast.While
    items: Value | None = field(compare=False)
    number: int = field(compare=False)


_Rest = tuple[_Block | _Loop, ...]


def resume(m: Machine, stream: Stream, call: Call, sent: Value) -> Value | None:
    """None for a generator that is not followed in this way."""
    if stream.made_by is None or stream.items is not None:
        return None
    function, arguments = stream.made_by
    if (
        isinstance(function.node, ast.Lambda)
        or function.contexts
        or not _is_plain(function.node.body)
    ):
        return None
    if m.facts is None and not _is_driven(function.node):
        return None  # it most likely gives batches
    stream.resume = stream.resume or _Paused(m, function, arguments).resume
    return stream.resume(call, sent)


def _is_driven(function: ast.stmt) -> bool:
    """Whether it is sent values, or gives none."""
    return any(
        isinstance(statement, ast.Assign) or statement.value.value is None
        for statement in syntax.walk(function)
        if isinstance(statement, ast.Assign | ast.Expr) and isinstance(statement.value, ast.Yield)
    )


def _is_plain(block: Sequence[ast.stmt]) -> bool:
    for statement in filter(_yields, block):
        if isinstance(statement, ast.If | ast.For | ast.While):
            jumps = any(isinstance(s, ast.Break | ast.Continue) for s in syntax.walk(statement))
            if jumps or not all(map(_is_plain, syntax.blocks_of(statement))):
                return False
        elif not isinstance(getattr(statement, "value", None), ast.Yield):
            return False
    return True


@syntax.remembered
def _yields(statement: ast.stmt) -> bool:
    values = (getattr(inner, "value", None) for inner in syntax.statements_in([statement]))
    return any(isinstance(value, ast.Yield | ast.YieldFrom) for value in values)


class _Paused:
    def __init__(self, m: Machine, function: Function, call: Call) -> None:
        self._m, self._function, self._call = m, function, call
        self._scope = Scope(function.scope.file, function.scope, m.live)
        self._waiting: dict[tuple[ast.stmt | None, _Rest], int] | None = None
        self._given: list[Option] = []

    def resume(self, call: Call, sent: Value) -> Value:
        m, function = self._m, self._function
        saved = m.frame, m.execution, m.exits, m.on_yield, m.live
        m.frame = frame = Frame(
            self._scope.file, self._scope, m.tick(), m.frame, m.execution, call, function,
            depth=m.frame.depth + 1,
        )  # fmt: skip
        m.frames.append(frame)
        m.exits, m.on_yield, entered = Exits(), None, m.live
        if self._waiting is None:
            assert not isinstance(function.node, ast.Lambda)
            bind_parameters(m, function, self._call)
            self._waiting = {(None, (_Block(tuple(function.node.body)),)): TRUE}
        places, self._given = self._waiting, []
        self._waiting = {p: g for p, h in places.items() if (g := m.guards.without(h, entered))}
        for (statement, rest), guard in places.items():
            m.live = m.guards.both(entered, guard)
            if m.live and isinstance(statement, ast.Assign):
                self._begin(statement)
                for target in statement.targets:
                    m.assign(target, sent)
                m.execution.end = m.time
            self._go_on(rest, _TRIPS_WITHOUT_YIELD)
        frame.end = m.tick()
        m.frame, m.execution, m.exits, m.on_yield, m.live = saved
        frame.result = m.choose(self._given)
        return frame.result

    def _begin(self, node: ast.stmt) -> None:
        m = self._m
        m.execution = Execution(node, m.frame, None, m.live, m.trip, m.tick())
        m.executions.append(m.execution)

    def _go_on(self, rest: _Rest, trips: int) -> None:
        m = self._m
        if not rest or not m.live:
            return
        first, outer = rest[0], rest[1:]
        if isinstance(first, _Loop):
            self._trip(first, outer, trips)
            return
        for position, node in enumerate(first.statements):
            if _yields(node):
                self._enter(node, (_Block(first.statements[position + 1 :]), *outer), trips)
                return
            m.execution = m.frame.caller or m.execution
            m.run_block([node])
        self._go_on(outer, trips)

    def _enter(self, node: ast.stmt, after: _Rest, trips: int) -> None:
        m = self._m
        if not m.live:
            return
        self._begin(node)
        execution = m.execution
        if isinstance(node, ast.If):
            test = truth(m, m.evaluate(node.test))
            execution.end = m.time
            self._fork(
                test,
                (_Block(tuple(node.body)), *after),
                (_Block(tuple(node.orelse)), *after),
                trips,
            )
        elif isinstance(node, ast.For | ast.While):
            items = m.evaluate(node.iter) if isinstance(node, ast.For) else None
            execution.end = m.time
            self._trip(_Loop(node, items, 0), after, trips)
        else:
            given = getattr(getattr(node, "value", None), "value", None)
            self._given.append((m.live, m.evaluate(given) if given else NONE))
            assert self._waiting is not None
            guard = m.guards.either(self._waiting.pop((node, after), FALSE), m.live)
            self._waiting[node, after], execution.end = guard, m.time

    def _fork(self, test: int, then: _Rest, otherwise: _Rest, trips: int) -> None:
        m, live = self._m, self._m.live
        for guard, rest in ((test, then), (test ^ 1, otherwise)):
            m.live = m.guards.both(live, guard)
            self._go_on(rest, trips)

    def _trip(self, loop: _Loop, after: _Rest, trips: int) -> None:
        m, node = self._m, loop.node
        if not trips:
            return
        self._begin(node)
        if isinstance(node, ast.While):
            test = truth(m, m.evaluate(node.test))
        else:
            test, item = self._item(loop)
            m.under(test, partial(m.assign, node.target, item))
        m.execution.end, live = m.time, m.live
        m.live = m.guards.both(live, test)
        again = _Loop(node, loop.items, loop.number + 1)
        self._go_on((_Block(tuple(node.body)), again, *after), trips - 1)
        m.live = m.guards.without(live, test)
        self._go_on((_Block(tuple(node.orelse)), *after), trips)

    def _item(self, loop: _Loop) -> Option:
        """The guard under which there is one more, and that item."""
        m, items = self._m, containers.unwrapped(loop.items or NONE)
        index = Count(loop.number, not m.lateness, loop.node)
        if isinstance(items, Range) and isinstance(items.start, Const) and not items.start.value:
            is_endless = (
                syntax.last_name(getattr(getattr(loop.node, "iter", None), "func", loop.node))
                == "count"
            )
            is_empty = isinstance(items.stop, Const) and not items.stop.value
            return TRUE if is_endless else FALSE if is_empty else compare(
                m, ast.Lt(), index, items.stop
            ), index
        if isinstance(items, Seq) and items.is_exact and (values := containers.present(m, items)):
            return (TRUE, values[loop.number]) if loop.number < len(values) else (FALSE, NONE)
        more = m.guards.variable(passing=True) if loop.number else TRUE
        return more, containers.pick(m, loop.node, [m.collect(items, loop.node)])
