"""What a run remembers of its own course: calls, statements, assignments and trips of loops."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gradfix._source.span import Span

if TYPE_CHECKING:
    from gradfix._interp.values import Function, Scope, Value
    from gradfix._source.project import SourceFile

    Operand = tuple[ast.expr, Value]


@dataclass(slots=True, eq=False, repr=False)
class Call:
    node: ast.expr | ast.stmt
    args: list[Value]
    kwargs: dict[str, Value] = field(default_factory=dict)
    operands: Sequence[Operand] = ()  # the argument expressions, with their values
    is_open: bool = False  # an unknown `*args` or `**kwargs` may hold more
    keeps_objects: bool = False  # though open, it leaves a default such as `ReLU()` as it is

    def argument(self, position: int, keyword: str = "") -> Value | None:
        return self.args[position] if position < len(self.args) else self.kwargs.get(keyword)

    def with_args(self, *args: Value) -> Call:
        return Call(self.node, list(args))


@dataclass(slots=True, eq=False, repr=False)
class Frame:
    """One call of a function, or of an object that the library runs (`callee`)."""

    file: SourceFile
    scope: Scope
    start: int
    parent: Frame | None = None
    caller: Execution | None = None
    call: Call | None = None
    function: Function | None = None
    callee: Value | None = None
    result: Value | None = None
    end: int = 1 << 60
    depth: int = 0
    returns: list[tuple[int, Value]] = field(default_factory=list)

    def stack(self) -> Iterator[Frame]:
        """This frame, then its callers."""
        frame: Frame | None = self
        while frame is not None:
            yield frame
            frame = frame.parent

    def spans(self, time: int) -> bool:
        return self.start <= time <= self.end


@dataclass(slots=True, eq=False, repr=False)
class Execution:
    """One run of one statement. For a compound statement, reads and writes are its header's."""

    node: ast.stmt
    frame: Frame
    outer: Execution | None  # the compound statement around it, in the same frame
    guard: int
    trip: Trip | None
    start: int
    end: int = 1 << 60
    reads: list[tuple[ast.expr, Binding]] = field(default_factory=list)
    writes: list[Binding] = field(default_factory=list)

    def stack(self) -> Iterator[Execution]:
        """This statement, then the one that called its function, and so on."""
        execution: Execution | None = self
        while execution is not None:
            yield execution
            execution = execution.frame.caller

    def nesting(self) -> Iterator[Execution]:
        """This statement, then the compound statements around it."""
        execution: Execution | None = self
        while execution is not None:
            yield execution
            execution = execution.outer

    def spans(self, time: int) -> bool:
        return self.start <= time <= self.end


@dataclass(slots=True, eq=False, repr=False)
class Binding:
    """A value given to a variable, field or key. It hides `previous` where its guard holds."""

    value: Value
    guard: int
    previous: Binding | None
    by: Execution
    target: ast.expr | None
    time: int
    owner: Value | None = None  # the object or dict; None for a variable
    readers: list[tuple[ast.expr, Execution]] = field(default_factory=list)


def hide_behind_both_branches(binding: Binding) -> None:
    """An `if` that assigns in both its branches hides what such an `if` left on earlier trips.

    Large guards are widened, and would no longer show that.
    """
    first, branching = binding.previous, binding.by.outer
    if first is None or branching is None or first.by.outer is not branching:
        return
    node = branching.node
    if not isinstance(node, ast.If) or (node.body, node.orelse) != (
        [first.by.node],
        [binding.by.node],
    ):
        return
    if (first.guard, binding.guard) != (first.by.guard, binding.by.guard):
        return
    older = first.previous
    while (
        older is not None
        and older.by.outer
        and older.by.outer.guard == branching.guard
        and older.guard == older.by.guard
    ):
        older = older.previous
    first.previous = older


class Change(NamedTuple):
    time: int
    born: int  # what was changed
    to: Binding | Value | None  # a value is added to a container; None stands for any other change


@dataclass(slots=True, eq=False, repr=False)
class Loop:
    by: Execution
    node: ast.AST
    outer: Trip | None
    may_be_empty: bool
    is_exact: bool  # every real trip is run
    last_index: tuple[object, int] | None = None  # as a symbol and an offset
    trips: list[Trip] = field(default_factory=list)
    items_seen: int = 2  # of a list that it indexes, this many entries are sure to get a trip
    latest_inner: Loop | None = None
    is_listed: bool = (
        False  # it runs over items that are told apart, unlike those of an unknown iterable
    )
    asks_for_last: bool = False  # its body tests for the last trip
    is_busy: bool = False  # a milestone lies in it, and in no loop within
    is_periodic: bool = False  # something watched in it happens every n-th trip


@dataclass(slots=True, eq=False, repr=False)
class Trip:
    loop: Loop
    number: int
    is_last: bool
    lateness: int  # how many loops, of this one and those around it, are on a generic trip
    start: int
    end: int = 1 << 60

    def stack(self) -> Iterator[Trip]:
        """This trip, then those of the loops around it, across calls."""
        trip: Trip | None = self
        while trip is not None:
            yield trip
            trip = trip.loop.outer

    def spans(self, time: int) -> bool:
        return self.start <= time <= self.end


class Watched(NamedTuple):
    """The calls that lead to what the library looks for."""

    names: frozenset[str]
    functions: frozenset[tuple[Path, str]]
    anywhere: frozenset[str]  # a function of such a name is watched in any file


class Missing(NamedTuple):
    """A field or a key that is not there when it is needed, so that Python raises."""

    guard: int
    time: int
    node: ast.expr | ast.stmt
    is_field: bool


class Gap(NamedTuple):
    """Something that a run did not follow."""

    reason: str
    at: Span
