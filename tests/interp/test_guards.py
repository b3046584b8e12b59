"""Guards agree with truth tables. A table is the set of assignments under which a formula holds."""

import functools
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.widening import Widening

COUNT = 4
ROWS = frozenset(product((False, True), repeat=COUNT))

formulas = st.recursive(
    st.integers(0, COUNT - 1) | st.sampled_from(["true", "false"]),
    lambda part: (
        st.tuples(st.just("not"), part)
        | st.tuples(st.sampled_from(["both", "either", "without"]), part, part)
        | st.tuples(st.just("select"), part, part, part)
    ),
    max_leaves=12,
)
expectations = st.tuples(*[st.sampled_from([None, False, True])] * COUNT)
flags = st.tuples(*[st.booleans()] * COUNT)
thorough = settings(deadline=None, database=None, derandomize=True, max_examples=150)


def table_of(formula):
    match formula:
        case "true":
            return ROWS
        case "false":
            return frozenset()
        case int():
            return frozenset(row for row in ROWS if row[formula])
        case ("not", a):
            return ROWS - table_of(a)
        case ("both", a, b):
            return table_of(a) & table_of(b)
        case ("either", a, b):
            return table_of(a) | table_of(b)
        case ("without", a, b):
            return table_of(a) - table_of(b)
        case ("select", condition, a, b):
            return (table_of(condition) & table_of(a)) | (table_of(b) - table_of(condition))


class World:
    def __init__(self, expected=(None,) * COUNT, passing=(False,) * COUNT):
        self.guards = Guards()
        self.variables = [
            self.guards.variable(expected=value, passing=flag)
            for value, flag in zip(expected, passing, strict=True)
        ]

    def guard(self, formula):
        match formula:
            case "true" | "false":
                return TRUE if formula == "true" else FALSE
            case int():
                return self.variables[formula]
            case ("not", a):
                return self.guard(a) ^ 1
            case (method, *parts):
                return getattr(self.guards, method)(*map(self.guard, parts))

    def table(self, guard):
        def holds(row):
            rest = guard
            for variable, value in zip(self.variables, row, strict=True):
                rest = self.guards.both(rest, variable if value else variable ^ 1)
            return rest != FALSE

        return frozenset(filter(holds, ROWS))


def as_expected(table, expected):
    def forced(row):
        return tuple(r if e is None else e for r, e in zip(row, expected, strict=True))

    return frozenset(row for row in ROWS if forced(row) in table)


@thorough
@given(formulas)
def test_a_guard_holds_where_its_formula_does(formula):
    world, table = World(), table_of(formula)
    guard = world.guard(formula)
    assert world.table(guard) == table
    assert (guard == FALSE, guard == TRUE) == (not table, table == ROWS)


@thorough
@given(formulas, formulas)
def test_equality_and_implication(a, b):
    world = World()
    left, right = world.guard(a), world.guard(b)
    assert (left == right) == (table_of(a) == table_of(b))
    assert world.guards.implies(left, right) == (table_of(a) <= table_of(b))


@thorough
@given(formulas)
def test_a_condition_has_one_guard_however_it_is_built(formula):
    world, by_rows = World(), "false"
    for row in sorted(table_of(formula)):
        term = "true"
        for index, value in enumerate(row):
            term = ("both", term, index if value else ("not", index))
        by_rows = ("either", by_rows, term)
    assert world.guard(by_rows) == world.guard(formula)


@thorough
@given(formulas, expectations)
def test_plausible_fixes_the_expected_variables(formula, expected):
    world = World(expected)
    plausible = world.guards.plausible(world.guard(formula))
    assert world.table(plausible) == as_expected(table_of(formula), expected)


@thorough
@given(formulas, expectations, flags)
def test_settings_forget_the_passing_variables(formula, expected, passing):
    def lasting(row):
        return tuple(value for value, flag in zip(row, passing, strict=True) if not flag)

    world = World(expected, passing)
    possible = set(map(lasting, as_expected(table_of(formula), expected)))
    found = world.table(world.guards.settings(world.guard(formula)))
    assert found == {row for row in ROWS if lasting(row) in possible}


def tangle_of(guards):
    variables, tangle = [guards.variable() for _ in range(32)], FALSE
    for left, right in zip(variables[:16], variables[16:], strict=True):
        tangle = guards.either(tangle, guards.both(left, right))
    return variables, tangle


def test_a_tangle_stays_small_and_keeps_its_meaning():
    guards = Guards()
    variables, tangle = tangle_of(guards)
    assert guards.size(tangle) < 200  # the exact diagram has over 100,000 nodes
    none_of_the_first = functools.reduce(guards.without, variables[:16], tangle)
    assert none_of_the_first != FALSE
    assert not Widening(guards).can_hold(none_of_the_first)
    assert Widening(guards).can_hold(functools.reduce(guards.without, variables[1:16], tangle))
