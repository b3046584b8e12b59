"""Keeps guards small. What that leaves out is put back only where a finding depends on it.

A condition that has grown large gives way to one variable, and a path that ends the program is
merged with one that goes on. Both only add possibilities, so a removal that holds for the widened
guards holds for the exact ones. A fault may lie in an added possibility: `can_hold` tells.
"""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._interp import budgets
from gradfix._interp.guards import FALSE, TRUE, Clauses, Guards
from gradfix._interp.values import Choice, Option

_Goals = tuple[tuple[int, ...], "_Goals"] | None  # of each tuple, one guard must hold


class Widening:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._dead_ends: list[int] = []
        self._passable = 0, True  # whether a case gets past that many of them

    def small(self, guard: int, context: int) -> int:
        """The guard, or a variable for it if it adds much to its context."""
        size = self._guards.size
        is_large = size(guard) > budgets.GUARD_SIZE and (
            size(guard) > budgets.GUARD_SIZE + size(context)
        )
        return self._guards.stand_in(guard) if is_large else guard

    def within(self, guard: int, context: int) -> int:
        """Like `small`, for a guard that implies its context and must go on doing so."""
        small = self.small(guard, context)
        return guard if small == guard else self._guards.both(context, small)

    def choice(self, options: Sequence[Option], context: int) -> Choice:
        """Where their guards are large, a few new variables tell the options apart instead."""
        size = self._guards.size
        added = sum(size(guard) for guard, _ in options) - len(options) * size(context)
        if added <= budgets.CHOICE_SIZE:
            return Choice(options)
        return Choice(self._numbered(options, TRUE), is_wide=True)

    def _numbered(self, options: Sequence[Option], path: int) -> list[Option]:
        if len(options) == 1:
            return [(path, options[0][1])]
        guards, half = self._guards, len(options) // 2
        first, second = (tuple(guard for guard, _ in o) for o in (options[:half], options[half:]))
        test = guards.switch((second,), (first,))
        return [
            *self._numbered(options[:half], guards.both(path, test)),
            *self._numbered(options[half:], guards.without(path, test)),
        ]

    def note_dead_end(self, guard: int) -> None:
        """The program ends under this guard, though the run goes on."""
        self._dead_ends.append(guard)

    def can_hold(self, guard: int) -> bool:
        """Whether the exact guard is shown to be plausible, by a short search for one case."""
        plausible = self._guards.plausible
        if not self._guards.meanings and not self._dead_ends:
            return bool(plausible(guard))
        goals: _Goals = None
        for dead_end in map(plausible, self._dead_ends):
            goals = ((dead_end ^ 1,), goals) if dead_end > TRUE else goals
        if self._search(((guard,), goals)):
            return True
        # Checks that no case gets past have not been understood, and so rule nothing out.
        if self._passable[0] != len(self._dead_ends):
            self._passable = len(self._dead_ends), self._search(goals)
        return not self._passable[1] and self._search(((guard,), None))

    def _search(self, goals: _Goals) -> bool:
        chosen: dict[int, bool] = {}
        untried: list[tuple[int, tuple[int, bool] | None, _Goals]] = []
        for _ in range(budgets.SEARCH_STEPS):
            if goals is None:
                return True
            (first, *others), rest = goals
            if others:
                untried.append((len(chosen), None, (tuple(others), rest)))
            goal = self._guards.plausible(first)
            if goal == TRUE:
                goals = rest
            elif goal == FALSE:
                if not untried:
                    return False
                count, choice, goals = untried.pop()
                while len(chosen) > count:
                    chosen.popitem()
                chosen.update([choice] if choice else ())
            else:
                variable, *ways = self._guards.split(goal)
                if variable in chosen:
                    goals = ((ways[chosen[variable]],), rest)
                    continue
                meaning = self._guards.meanings.get(variable, ((), ()))
                off, on = (_before(((ways[side],), *meaning[side]), rest) for side in (0, 1))
                is_on = ways[0] == FALSE or ways[1] == TRUE
                if ways[not is_on] != FALSE:
                    untried.append((len(chosen), (variable, not is_on), off if is_on else on))
                chosen[variable], goals = is_on, on if is_on else off
        return False


def _before(clauses: Clauses, goals: _Goals) -> _Goals:
    for clause in reversed(clauses):
        goals = clause, goals
    return goals
