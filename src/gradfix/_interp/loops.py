"""Loops: a concrete first trip, then generic ones that stand for all the rest."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gradfix._interp import budgets, syntax
from gradfix._interp.conditions import linear, unknown_condition
from gradfix._interp.containers import (
    is_spread,
    length,
    live_entries,
    pick,
    present,
    table_items,
    unwrapped,
    whole_number,
)
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Exits, Machine
from gradfix._interp.records import Call, Loop, Trip
from gradfix._interp.trips import planned_trips
from gradfix._interp.values import (
    NONE,
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Option,
    Range,
    Seq,
    Stream,
    Table,
    Term,
    Value,
    Zipped,
)

Node = ast.expr | ast.stmt
Body = Callable[[Value], None]
_ALWAYS_UNROLLED = 4


@dataclass(slots=True)
class _Source:
    """Where a loop takes its values from."""

    item: Callable[[Trip], Option]
    size: Value  # the real number of trips, perhaps unknown
    available: int | None = None  # set where each of these items is distinct and must be seen
    is_summary: bool = False  # one trip stands for all, as over the items of a `spread`


def iterate(m: Machine, iterable: Value, node: Node, body: Body) -> int:
    """Run the body for the iterable's values. Gives the guard under which it hit `break`."""
    if isinstance(iterable, Choice) and not all(isinstance(v, Term) for _, v in iterable.options):
        if _is_one_loop(m, iterable, node):
            return _run(m, _joined_source(m, iterable, node), node, body)
        broke = FALSE

        def run(option: Value) -> Value:
            nonlocal broke
            if not isinstance(option, Const) or option.value is not None:
                broke = m.guards.either(broke, iterate(m, option, node, body))
            return NONE

        m.each(iterable, run)
        return broke
    iterable = _opened(m, iterable, node)
    if isinstance(iterable, Zipped) and len(iterable.parts) == 1:
        inner = _opened(m, iterable.parts[0], node)
        if isinstance(inner, Stream) and iterable.count_from is not None:
            return _consume(m, inner, node, body, whole_number(iterable.count_from) or 0)
    if isinstance(iterable, Stream):
        return _consume(m, iterable, node, body, None)
    return _run(m, _source(m, iterable, node), node, body)


def _is_one_loop(m: Machine, iterables: Choice, node: Node) -> bool:
    """A loop of interest is not run for each of several loaders, or lists of unknown length."""
    return not m.watched.isdisjoint(syntax.called_names(node)) and all(
        isinstance(option, Term)
        or (isinstance(option, Seq) and not option.is_exact and bool(option.entries))
        or (isinstance(option, Instance) and option.contents is None)
        for _, option in iterables.options
    )


def _joined_source(m: Machine, iterables: Choice, node: Node) -> _Source:
    sources: list[tuple[int, _Source]] = []

    def note(option: Value) -> Value:
        is_listed = isinstance(option, Seq)
        sources.append((m.live, _source(m, pick(m, node, [option]) if is_listed else option, node)))
        return NONE

    m.each(iterables, note)

    def item(trip: Trip) -> Option:
        return TRUE, m.choose((guard, _any_item(m, source, trip)) for guard, source in sources)

    return _Source(item, m.unknown(node))


def _any_item(m: Machine, source: _Source, trip: Trip) -> Value:
    is_spent = source.available is not None and trip.number >= source.available
    return m.unknown(m.execution.node) if is_spent else source.item(trip)[1]


def repeat(m: Machine, node: Node, body: Callable[[], None]) -> int:
    """Run the body at least once and an unknown number of times."""
    source = _Source(lambda _: (TRUE, NONE), NONE)
    return _run(m, source, node, lambda _: body())


def _opened(m: Machine, iterable: Value, node: Node) -> Value:
    if isinstance(iterable, Instance) and iterable.contents is None:
        for ancestor in iterable.cls.ancestors:
            if ancestor.node and "__iter__" in syntax.definitions(ancestor.node):
                inner = m.call_method(iterable, "__iter__", Call(node, []))
                return iterable.shadow if isinstance(inner, Instance) else inner
        return iterable.shadow
    return unwrapped(iterable)


def _source(m: Machine, iterable: Value, node: Node) -> _Source:
    iterable = _opened(m, iterable, node)
    if isinstance(iterable, Table):
        keys = [(guard, key) for guard, key, _ in table_items(m, iterable)]
        iterable = Seq("list", keys, is_exact=iterable.is_exact)
    if isinstance(iterable, Seq):
        entries = live_entries(m, iterable)
        is_summary = is_spread(iterable)
        if is_summary and not m.watched.isdisjoint(syntax.called_names(node)):
            is_summary = False
            entries *= 2  # each stands for many, and what is watched must be seen to repeat
        most = budgets.CRUDE_CHOICES if m.is_crude else budgets.UNROLLED_TRIPS
        is_short = len(entries) < most or iterable.is_unrolled
        if len(entries) > most and not is_short:
            rest = [value for _, value in entries[most - 1 :]]
            entries = [*entries[: most - 1], (TRUE, pick(m, node, rest))]
        is_exact = iterable.is_exact and is_short
        size = Const(len(entries)) if is_exact else length(m, iterable, node)
        return _Source(lambda trip: entries[trip.number], size, len(entries), is_summary)
    if isinstance(iterable, Range):
        return _range_source(m, iterable, node)
    if isinstance(iterable, Zipped):
        return _zipped_source(m, iterable, node)
    if isinstance(iterable, Stream):
        # Running it ahead would put all that it does before the loop's first trip.
        made = collect(m, iterable, node)
        iterable = pick(m, node, [made])

    def element(trip: Trip) -> Option:
        term = m.emit(Kind.ELEMENT, node, str(trip.number), iterable)
        return TRUE, term

    return _Source(element, length(m, iterable, node))


def _range_source(m: Machine, numbers: Range, node: Node) -> _Source:
    bounds = (numbers.start, numbers.stop, numbers.step)
    start, stop, step = map(whole_number, bounds)
    size, available = numbers.stop, None
    if start is not None and stop is not None and step:
        count = max(0, -((start - stop) // step))
        if all(isinstance(bound, Const) or getattr(bound, "is_exact", False) for bound in bounds):
            size = Const(count)
            index = syntax.last_name(getattr(node, "target", node))
            is_read = not index or index in syntax.loaded_names(node)
            is_cheap = m.watched.isdisjoint(syntax.called_names(node))
            available = count if count <= _ALWAYS_UNROLLED and (is_read or is_cheap) else None
        else:
            available = min(count, budgets.UNROLLED_TRIPS)
    if isinstance(node, ast.For) and available is None and start == 0 and step == 1:
        available = _indexed_length(m, node, size)

    def index_on(trip: Trip) -> Option:
        if step == 1:
            symbol, offset = linear(m, numbers.stop)
            trip.loop.last_index = (symbol, offset - 1)
        is_known = isinstance(numbers.start, Const) and (step is not None or not trip.number)
        is_exact = is_known and (trip.loop.is_exact or not trip.number)
        witness = (start or 0) + trip.number * (step or 1)
        return TRUE, Count(witness, is_exact, trip.loop, is_known and (step or 1) > 0, trip)

    return _Source(index_on, size, available)


def _indexed_length(m: Machine, loop: ast.For, size: Value) -> int | None:
    """A loop that reads `xs[i]` makes as many trips as `xs` has entries."""
    lengths = []
    for path in syntax.indexed_by_target(loop):
        items = unwrapped(m.evaluate(path))
        if isinstance(items, Seq) and len(values := present(m, items) or ()) > 1:
            lengths.append(len(values))
    if not lengths:
        return None
    return min(*lengths, budgets.UNROLLED_TRIPS, whole_number(size) or budgets.UNROLLED_TRIPS)


def _zipped_source(m: Machine, zipped: Zipped, node: Node) -> _Source:
    parts = [_source(m, part, node) for part in zipped.parts]
    limits = [part for part in parts if part.available is not None]
    shortest = min(limits, key=lambda part: part.available or 0, default=parts[0])
    first = whole_number(zipped.count_from)

    def together(trip: Trip) -> Option:
        guard, values = TRUE, []
        for part in parts:
            present_when, value = part.item(trip)
            guard = m.guards.both(guard, present_when)
            values.append(value)
        if zipped.count_from is not None:
            symbol, offset = linear(m, shortest.size)
            trip.loop.last_index = (symbol, offset - 1 + (first or 0))
            is_exact = first is not None and (trip.loop.is_exact or not trip.number)
            is_exact &= not shortest.is_summary
            values.insert(0, Count((first or 0) + trip.number, is_exact, trip.loop, True, trip))
        return guard, Seq.of(*values)

    return _Source(together, shortest.size, shortest.available, shortest.is_summary)


def _run(m: Machine, source: _Source, node: Node, body: Body) -> int:
    known = source.size.value if isinstance(source.size, Const) else None
    is_sized = isinstance(known, int)
    size = known if isinstance(known, int) else budgets.UNROLLED_TRIPS
    is_exact = is_sized and (size == source.available or size <= 1)
    may_be_empty = source.size is not NONE and not is_sized and source.available is None
    loop = Loop(m.execution, node, m.trip, may_be_empty, is_exact)
    loop.items_seen = source.available or loop.items_seen
    if m.trip is not None:
        m.trip.loop.latest_inner = loop
    loop.is_listed = source.available is not None
    before, outer_exits, lateness = m.live, m.exits, m.lateness
    runs, departures = TRUE, _departures(m)
    if may_be_empty and m.is_watching and isinstance(node, ast.stmt):
        runs = unknown_condition(m, "runs", m.identity(source.size), expected=True)
    m.live, m.exits = m.guards.both(before, runs), Exits()
    planned = source.available if source.available is not None else 1 if lateness >= 2 else 2
    planned = min(planned, size)
    while len(loop.trips) < planned and m.live:
        number = len(loop.trips)
        is_generic = (number > 0 or source.is_summary) and not is_exact
        m.trip = trip = Trip(loop, number, number == planned - 1, lateness + is_generic, m.tick())
        loop.trips.append(trip)
        guard, value = source.item(trip)
        skipped = m.guards.without(m.live, guard)
        m.live = m.guards.both(m.live, guard)
        if m.live:
            body(value)
        m.live = m.guards.either(m.guards.either(m.live, skipped), m.exits.continued)
        if not m.exits.broke and _departures(m) == departures and m.on_yield is None:
            m.live = m.guards.both(before, runs)
        m.exits.continued, trip.end = FALSE, m.tick()
        if source.available is None and not (trip.is_last and loop.asks_for_last):
            planned = planned_trips(m, loop)
            planned = min(planned, size)
    broke = m.exits.broke
    m.trip, m.exits = loop.outer, outer_exits
    if _departures(m) == departures and m.on_yield is None:
        m.live = before
    else:
        m.live = m.guards.either(m.guards.either(m.live, broke), m.guards.without(before, runs))
    return m.widening.small(broke, before)


def _departures(m: Machine) -> tuple[int, int]:
    return m.ends, len(m.frame.returns)


def _consume(m: Machine, stream: Stream, node: Node, body: Body, count_from: int | None) -> int:
    """Run the body in the middle of the generator, at each `yield`."""
    loop = Loop(m.execution, node, m.trip, may_be_empty=False, is_exact=False)
    consumer = m.frame, m.execution, m.on_yield, m.deadline
    before, outer_exits, exits = m.live, m.exits, Exits()
    returned = len(m.frame.returns)

    def receive(value: Value) -> None:
        producer = m.frame, m.execution, m.on_yield, m.deadline, m.exits, m.trip
        m.frame, m.execution, m.on_yield, m.deadline = consumer
        number, lateness = len(loop.trips), m.lateness
        is_exact = (
            not any(not t.loop.is_exact and t.number for t in m.trip.stack()) if m.trip else 1
        )
        m.trip = trip = Trip(loop, number, False, lateness, m.tick())
        loop.trips.append(trip)
        m.exits = exits
        if count_from is not None:
            value = Seq.of(Count(count_from + number, bool(is_exact), loop, True, trip), value)
        body(value)
        m.live = m.guards.either(m.live, exits.continued)
        exits.continued, trip.end = FALSE, m.tick()
        m.frame, m.execution, m.on_yield, m.deadline, m.exits, m.trip = producer

    stream.run(receive)
    m.exits, m.live = outer_exits, before
    for guard, _ in m.frame.returns[returned:]:
        m.live = m.guards.without(m.live, guard)
    return exits.broke


def collect(m: Machine, iterable: Value, node: Node) -> Value:
    if isinstance(iterable, Choice) and not all(isinstance(v, Term) for _, v in iterable.options):
        return m.each(iterable, lambda option: collect(m, option, node))
    iterable = _opened(m, iterable, node)
    if isinstance(iterable, Seq):
        entries = list(iterable.entries)
        return Seq("list", entries, m.time, iterable.is_exact, is_unrolled=iterable.is_unrolled)
    if not isinstance(iterable, (Stream, Range, Zipped, Table)):
        return iterable
    return gather(m, lambda add: _feed(m, iterable, node, add))


def _feed(m: Machine, iterable: Value, node: Node, add: Body) -> None:
    if isinstance(iterable, Stream):
        iterable.run(add)
    else:
        iterate(m, iterable, node, add)


def gather(m: Machine, produce: Callable[[Body], None]) -> Seq:
    """The list of all that `produce` hands over."""
    items, live = Seq("list", [], m.time), m.live

    def add(value: Value) -> None:
        items.entries.append((TRUE if m.live == live else m.live, value))
        trips: Sequence[Trip] = list(m.trip.stack()) if m.trip else ()
        if any(trip.start > items.born and not trip.loop.is_exact for trip in trips):
            items.is_exact = False

    produce(add)
    m.live = live
    return items
