"""Boolean conditions, as reduced ordered binary decision diagrams.

A guard is an int. Equal conditions are equal ints, an impossible one is 0, and `guard ^ 1` is the
negation. A variable may have an *expected* value ("this loop runs", "nothing is raised"): a fault
must be `plausible`, that is possible under those values, while a removal must hold for all values.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gradfix._interp import budgets

FALSE = 0
TRUE = 1
_HALF = 29  # bits that hold any guard
_GROUP = 32  # a rank is a group, shifted by this, and the number of the variable


Clauses = tuple[tuple[int, ...], ...]  # of each, one guard holds


class _TooLargeError(Exception):
    pass


class Remainder(NamedTuple):
    """`counter % period`, as the subject of a test."""

    counter: Hashable
    period: Hashable


class Guards:
    def __init__(self, budget: int = budgets.GUARD_STEPS) -> None:
        self._nodes: list[tuple[int, int, int]] = [(-1, FALSE, FALSE)]  # variable, low, high
        self._has_passing = [False]  # for each node
        # Keys are packed into one int: these tables hold most of a large run's memory.
        self._unique: dict[int, int] = {}
        self._conjunctions: dict[int, int] = {}
        self._plausible: dict[int, int] = {}
        self._sizes: dict[int, int] = {0: 0}
        self._switches: dict[tuple[Clauses, Clauses], int] = {}
        self.meanings: dict[int, tuple[Clauses, Clauses]] = {}  # of switches: off, and on
        self._loose: set[int] = set()  # conjunctions that are no part of a diagram
        self._patience = 0
        self._expected: list[bool | None] = []
        self._passing: list[bool] = []
        self._ranks: list[int] = []  # the highest decides first
        self._neighbour: int | None = None  # the variable beside which new ones are ranked
        self._tests: dict[int, tuple[Hashable, Hashable]] = {}  # by variable: subject and test
        self._budget = self._limit = budget
        # Not expected, but possible. One variable serves every link that may or may not exist.
        self.doubt = self.variable(expected=False)
        self._ranks[0] = 1 << 2 * _GROUP

    def variable(self, *, expected: bool | None = None, passing: bool = False) -> int:
        """A new unknown. A `passing` one holds for one trip of a loop, unlike a setting."""
        self._expected.append(expected)
        self._passing.append(passing)
        number = len(self._ranks)
        group = number if self._neighbour is None else self._ranks[self._neighbour] >> _GROUP
        self._ranks.append(group << _GROUP | number)
        return self._node(number, FALSE, TRUE)

    @contextmanager
    def beside(self, guard: int) -> Iterator[None]:
        """The variables that are made meanwhile are ranked next to this guard's. Were each `b` of
        `a1 and b1`, `a2 and b2`, ... ranked after every `a`, each pair would double the diagram."""
        outer = self._neighbour
        if guard > TRUE:
            self._neighbour = self._nodes[guard >> 1][0] or outer
        try:
            yield
        finally:
            self._neighbour = outer

    @contextmanager
    def testing(self, subject: Hashable, test: Hashable) -> Iterator[None]:
        """The variables that are made meanwhile stand for this test of this subject."""
        first = len(self._expected)
        yield
        self._tests.update(dict.fromkeys(range(first, len(self._expected)), (subject, test)))

    def joins_related_tests(self, guard: int) -> bool:
        """As `n < 5 and n > 4` does: their variables are independent, but the tests are not."""
        tests = self._tests_in(guard)
        return len({subject for subject, _ in tests}) < len(tests)

    def joins_periods(self, *guards: int) -> bool:
        """As `n % 2 == 1 and n % 3 == 1` does, which a short loop may never come to."""
        remainders = {s for s, _ in self._tests_in(*guards) if isinstance(s, Remainder)}
        return len({remainder.counter for remainder in remainders}) < len(remainders)

    def _tests_in(self, *guards: int) -> set[tuple[Hashable, Hashable]]:
        variables = {self._nodes[index][0] for index in self._nodes_of(*guards)}
        return {self._tests[variable] for variable in variables & self._tests.keys()}

    def is_passing(self, *guards: int) -> bool:
        return any(self._has_passing[guard >> 1] for guard in guards)

    def size(self, guard: int) -> int:
        known = self._sizes.get(guard >> 1)
        if known is None:
            known = self._sizes[guard >> 1] = len(self._nodes_of(guard))
        return known

    def _nodes_of(self, *guards: int) -> set[int]:
        waiting, seen, nodes = [guard >> 1 for guard in guards], {0}, self._nodes
        for index in waiting:
            if index not in seen:
                seen.add(index)
                _, low, high = nodes[index]
                waiting += (low >> 1, high >> 1)
        seen.remove(0)
        return seen

    @property
    def effort(self) -> int:
        return len(self._conjunctions)

    def renew_budget(self) -> None:
        self._limit = len(self._conjunctions) + self._budget

    def both(self, left: int, right: int) -> int:
        if left == right:
            return left
        if left > right:
            left, right = right, left
        if left <= TRUE:
            return right if left else FALSE
        key = left << _HALF | right
        known = self._conjunctions.get(key)
        if known is None:
            done = len(self._conjunctions)
            is_spent = done > self._limit
            steps = budgets.STEPS_PER_CONJUNCTION // (6 if is_spent else 1)
            self._patience = done + steps
            try:
                known = self._conjoin(left, right)
            except _TooLargeError:
                known = self._conjunctions[key] = self._stand_in_for_both(left, right)
                self._loose.add(key)
        return known

    def _stand_in_for_both(self, left: int, right: int) -> int:
        guard = self.switch(((left ^ 1, right ^ 1),), ((left,), (right,)))
        for part in (left, right):
            self._conjunctions[part << _HALF | guard] = guard
            self._conjunctions[(part ^ 1) << _HALF | guard] = FALSE
            self._loose.add(part << _HALF | guard)
        return guard

    def stand_in(self, guard: int) -> int:
        return self.switch(((guard | 1,),), ((guard & ~1,),)) ^ (guard & 1)

    def switch(self, if_off: Clauses, if_on: Clauses) -> int:
        """A variable that stands for more than a diagram should hold."""
        if (if_off, if_on) not in self._switches:
            may_be_off, may_be_on = (
                all(any(map(self.plausible, clause)) for clause in side) for side in (if_off, if_on)
            )
            self.meanings[len(self._expected)] = if_off, if_on
            self._switches[if_off, if_on] = self.variable(
                expected=None if may_be_on == may_be_off else may_be_on,
                passing=self.is_passing(*(guard for clause in if_on for guard in clause)),
            )
        return self._switches[if_off, if_on]

    def either(self, left: int, right: int) -> int:
        if not left or left == right:
            return right
        return self.both(left ^ 1, right ^ 1) ^ 1 if right else left

    def without(self, left: int, right: int) -> int:
        if left == right:
            return FALSE
        return self.both(left, right ^ 1) if right else left

    def implies(self, left: int, right: int) -> bool:
        return left == right or not self.both(left, right ^ 1)

    def select(self, condition: int, then: int, otherwise: int) -> int:
        return self.either(self.both(condition, then), self.without(otherwise, condition))

    def plausible(self, guard: int) -> int:
        """The guard, given that every variable with an expected value has it."""
        if guard <= TRUE:
            return guard
        known = self._plausible.get(guard)
        if known is None:
            variable, low, high = self.split(guard)
            expected = self._expected[variable]
            if expected is None:
                known = self._node(variable, self.plausible(low), self.plausible(high))
            else:
                known = self.plausible(high if expected else low)
            self._plausible[guard] = known
        return known

    def suspected(self, guard: int) -> int:
        """Like `plausible`, but given that every link which is in doubt exists."""
        if guard > TRUE and (split := self.split(guard))[0] == 0:
            guard = split[2]
        return self.plausible(guard)

    def settings(self, guard: int) -> int:
        """The settings under which the guard holds on some trip."""
        seen: dict[int, int] = {}

        def project(part: int) -> int:
            if part <= TRUE:
                return part
            if part not in seen:
                variable, low, high = self.split(part)
                low, high = project(low), project(high)
                passing = self._passing[variable]
                seen[part] = self.either(low, high) if passing else self._node(variable, low, high)
            return seen[part]

        return project(self.plausible(guard))

    def split(self, guard: int) -> tuple[int, int, int]:
        variable, low, high = self._nodes[guard >> 1]
        return variable, low ^ (guard & 1), high ^ (guard & 1)

    def _conjoin(self, left: int, right: int) -> int:
        if left == right:
            return left
        if left > right:
            left, right = right, left
        if left <= TRUE:
            return right if left else FALSE
        if left ^ 1 == right:
            return FALSE
        key = left << _HALF | right
        known = self._conjunctions.get(key)
        if known is not None and key not in self._loose:
            return known
        if len(self._conjunctions) > self._patience:
            raise _TooLargeError
        # Written out rather than with `split`: this is the hottest code of all.
        first, left_low, left_high = self._nodes[left >> 1]
        second, right_low, right_high = self._nodes[right >> 1]
        # The newest variable decides first, so that one more condition costs one more node.
        ranks = self._ranks
        if ranks[second] > ranks[first]:
            first, left_low, left_high = second, left, left
        elif left & 1:
            left_low, left_high = left_low ^ 1, left_high ^ 1
        if first != second:
            right_low = right_high = right
        elif right & 1:
            right_low, right_high = right_low ^ 1, right_high ^ 1
        low, high = self._conjoin(left_low, right_low), self._conjoin(left_high, right_high)
        known = self._conjunctions[key] = self._node(first, low, high)
        return known

    def _node(self, variable: int, low: int, high: int) -> int:
        if low == high:
            return low
        negated = low & 1
        low, high = low ^ negated, high ^ negated
        key = (variable << _HALF | low) << _HALF | high
        guard = self._unique.get(key)
        if guard is None:
            guard = self._unique[key] = len(self._nodes) << 1
            self._nodes.append((variable, low, high))
            passing = self._has_passing
            passing.append(self._passing[variable] or passing[low >> 1] or passing[high >> 1])
        return guard ^ negated
