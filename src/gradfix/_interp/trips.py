"""Decides how many trips stand for a loop. A further trip is made only where it may differ."""

from __future__ import annotations

import ast

from gradfix._interp.machine import Machine
from gradfix._interp.outer_loops import only_repeats
from gradfix._interp.records import Loop, Trip
from gradfix._interp.values import terms_in

_STEPS_OF_A_LIGHT_TRIP = 40


def planned_trips(m: Machine, loop: Loop) -> int:
    """Asked after each trip. Fewer trips inside generic trips keep nested loops affordable."""
    first, latest = loop.trips[0], loop.trips[-1]
    if first.lateness >= 2 or m.is_overdue:
        return 1
    if not loop.is_busy:
        if only_repeats(m, loop):
            return 1
        # A list must be long enough for a later loop over it to repeat.
        is_light = first.end - first.start < _STEPS_OF_A_LIGHT_TRIP
        is_listing = m.is_watching or isinstance(loop.node, ast.expr)
        return 4 if is_light and is_listing and loop.outer is None else 2
    if first.lateness:
        generic = [trip for trip in first.stack() if trip.number and not trip.loop.is_exact]
        return 2 if loop.asks_for_last or _has_news(m, generic[-1] if generic else first) else 1
    if loop.is_periodic or loop.asks_for_last:
        return 3 + loop.is_periodic
    return 3 if latest is not first and _has_news(m, latest) else 2


def _has_news(m: Machine, trip: Trip) -> bool:
    """Whether the trip has run new code, or has used something that an earlier trip left."""
    start = trip.loop.trips[0].start
    if m.last_novelty > trip.start:
        return True
    for time, born in reversed(m.side_effects):
        if time < trip.start:
            break
        if born < trip.start:
            return True
    for execution in reversed(m.executions):
        if execution.start < trip.start:
            break
        for _, binding in execution.reads:
            is_left = start < binding.time < trip.start and binding.guard
            if is_left and not all(map(m.library.is_inert, terms_in(binding.value))):
                return True
    return False
