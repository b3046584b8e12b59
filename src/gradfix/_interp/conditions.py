"""Turns values and comparisons into guards. The same unchanged condition gets the same guard."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Hashable
from typing import Any

from gradfix._interp import budgets, syntax
from gradfix._interp.guards import FALSE, TRUE, Remainder
from gradfix._interp.machine import Machine
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Range,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
    options_of,
)
from gradfix._source.project import SourceFile

_MAY_GIVE_NONE = frozenset({"get", "pop", "next", "getattr", "search", "match", "getenv"})
_NEVER_NONE = (Kind.CALL, Kind.METHOD, Kind.OPERATOR, Kind.UPDATE, Kind.EVENT, Kind.IMPORT)
_NEGATED = (ast.NotEq, ast.IsNot, ast.NotIn, ast.GtE, ast.LtE)


def unknown_condition(m: Machine, *identity: Hashable, expected: bool | None = None) -> int:
    guard = m.conditions.get(identity)
    if guard is None:
        passing = any(map(_is_passing, identity))
        guard = m.conditions[identity] = m.guards.variable(expected=expected, passing=passing)
    return guard


def _is_passing(part: Hashable, depth: int = 6) -> bool:
    if isinstance(part, tuple):
        return part[:1] != ("constant",) and any(_is_passing(p, depth) for p in part)
    if not isinstance(part, Term):
        return not isinstance(part, str | int | Const | Instance | None)
    if part.kind in (Kind.ATTRIBUTE, Kind.ITEM, Kind.OPERATOR) and depth:
        return any(_is_passing(inner, depth - 1) for inner in (part.receiver, *part.args))
    return part.trip is not None and part.kind not in (Kind.FREE, Kind.IMPORT)


def _across(m: Machine, value: Choice, test: Callable[[Value], int]) -> int:
    holds = FALSE
    for guard, inner in value.options:
        with m.guards.beside(guard):
            own = test(inner)
        holds = m.widening.small(m.guards.either(holds, m.guards.both(guard, own)), m.live)
    return holds


def truth(m: Machine, value: Value) -> int:
    if isinstance(value, Const):
        return _unless_changed(m, TRUE if value.value else FALSE, value)
    if isinstance(value, Choice):
        return _across(m, value, lambda inner: truth(m, inner))
    if isinstance(value, Term):
        if (spelled := _spelled_out(m, value)) is not None:
            return spelled
        if (known := m.library.truth(value)) is not None:
            return TRUE if known else FALSE
        if (periodic := _periodic(m, value, 0)) is not None:
            return periodic ^ 1
        if (expected := m.library.condition(m, value)) is not None:
            return expected
        return unknown_condition(m, "true", value.origin)
    if isinstance(value, Count):
        return equal(m, value, Const(0)) ^ 1
    if isinstance(value, Instance) and value.contents is not None:
        return truth(m, value.contents)
    if isinstance(value, Instance) and any(
        a.node and not {"__len__", "__bool__"}.isdisjoint(syntax.definitions(a.node))
        for a in value.cls.ancestors
    ):
        return m.guards.variable(passing=True)
    if isinstance(value, (Seq, Table)):
        guards = (
            [guard for guard, _ in value.entries]
            if isinstance(value, Seq)
            else [binding.guard for cell in value.cells.values() for binding in bindings_of(cell)]
        )
        filled = (
            FALSE
            if value.is_exact
            else unknown_condition(m, "true", m.identity(value), expected=False)
        )
        for guard in guards:
            filled = m.guards.either(filled, guard)
        return filled
    return TRUE


def _unless_changed(m: Machine, holds: int, *values: Value) -> int:
    """What a setting turns off today must still work when it is edited or overridden."""
    setting = next((v for v in values if isinstance(v, Const) and v.is_setting), None)
    if setting is None or holds > TRUE or not m.is_watching:
        return holds
    is_overridden = m.frame.function is None and _runs_text(m.frame.file)
    expected = None if is_overridden else False
    return unknown_condition(m, "changed", setting, expected=expected) ^ holds


def _runs_text(file: SourceFile) -> bool:
    """As a script does that lets a file of settings, or the command line, rebind its variables."""
    return "exec(" in file.document.text and "exec" in syntax.called_names(file.tree)


def _spelled_out(m: Machine, term: Term) -> int | None:
    """The guard of a comparison that was kept as a value, or of such joined by `&` and `|`."""
    if term.kind is not Kind.OPERATOR:
        return None
    if isinstance(term.node, ast.Compare):
        return compare(m, term.node.ops[0], *term.args)
    if term.name not in ("and_", "or_"):
        return None
    join = m.guards.both if term.name == "and_" else m.guards.either
    return join(truth(m, term.args[0]), truth(m, term.args[1]))


def compare(m: Machine, relation: ast.cmpop, left: Value, right: Value) -> int:
    if isinstance(left, Choice):
        return _across(m, left, lambda inner: compare(m, relation, inner, right))
    if isinstance(right, Choice):
        return _across(m, right, lambda inner: compare(m, relation, left, inner))
    if isinstance(relation, (ast.In, ast.NotIn)):
        holds = _contains(m, right, left)
    elif isinstance(relation, (ast.Lt, ast.GtE)):
        holds = _less(m, left, right)
    elif isinstance(relation, (ast.Gt, ast.LtE)):
        holds = _less(m, right, left)
    else:
        holds = equal(m, left, right, by_identity=isinstance(relation, (ast.Is, ast.IsNot)))
    if not isinstance(left, Count) and not isinstance(right, Count):
        holds = _unless_changed(m, holds, left, right)
    return holds ^ isinstance(relation, _NEGATED)


def equal(m: Machine, left: Value, right: Value, *, by_identity: bool = False) -> int:
    if isinstance(left, Const) or (isinstance(right, Count) and not isinstance(left, Count)):
        left, right = right, left
    if isinstance(left, Const) and isinstance(right, Const):
        return int(left.value == right.value)
    if isinstance(left, Count):
        return _count_equals(m, left, right)
    if isinstance(left, Term) and isinstance(right, Const):
        return _term_equals(m, left, right.value)
    if m.identity(left) == m.identity(right):
        return TRUE
    if isinstance(left, Term) and isinstance(right, Term):
        if left.kind is right.kind is Kind.IMPORT:
            return FALSE
        if (
            m.library.truth(left)
            and m.library.truth(right)
            and left.kind is right.kind is Kind.CALL
        ):
            return FALSE
    elif isinstance(left, Seq) and isinstance(right, Seq) and not by_identity:
        if not right.entries:
            return truth(m, left) ^ 1
    elif not isinstance(left, Term) and not isinstance(right, Term):
        return FALSE
    pair = sorted((m.identity(left), m.identity(right)), key=_age)
    return unknown_condition(m, "equal", *pair)


def _age(identity: Hashable) -> int:
    return identity.time if isinstance(identity, Term) else 0


def _term_equals(m: Machine, term: Term, constant: Any) -> int:
    if constant is None:
        called = term.name or (term.receiver.name if isinstance(term.receiver, Term) else "")
        is_something = term.kind in _NEVER_NONE and not (term.event and term.event.may_be_none)
        if is_something and called.rpartition(".")[2] not in _MAY_GIVE_NONE:
            return FALSE
        return m.guards.without(unknown_condition(m, "none", term.origin), truth(m, term))
    if isinstance(constant, int) and (periodic := _periodic(m, term, constant)) is not None:
        return periodic
    if constant is True:
        return truth(m, term)
    if not constant:
        return truth(m, term) ^ 1
    return _exclusive(m, term.origin, constant)


def _exclusive(m: Machine, subject: Hashable, constant: Hashable) -> int:
    """A guard for `subject == constant` that excludes those of all other constants."""
    identity = ("is", subject, ("constant", constant))
    if identity not in m.conditions:
        count, taken = m.exclusions.get(subject, (0, FALSE))
        if count >= budgets.CONSTANTS_TOLD_APART:  # each costs as much as all before it
            taken = FALSE
        guard = m.guards.without(unknown_condition(m, *identity), taken)
        m.conditions[identity] = guard
        m.exclusions[subject] = count + 1, m.guards.either(taken, guard)
    return m.conditions[identity]


def _periodic(m: Machine, term: Term, remainder: int) -> int | None:
    """The guard of `count % n == remainder`, which does not hold on two trips running."""
    if term.kind is not Kind.OPERATOR or term.name != "mod":
        return None
    count, period = term.args
    if isinstance(period, Const) and period.value == 2 and remainder == 1:
        even = _periodic(m, term, 0)
        return None if even is None else even ^ 1
    if not isinstance(count, Count):
        is_parity = isinstance(period, Const) and period.value == 2 and remainder == 0
        return unknown_condition(m, "even", term.origin) if is_parity else None
    series = ("every", count.family, count.offset, m.identity(period), remainder)
    if (*series, count.witness) not in m.conditions:
        if m.trip is not None and _may_decide_watched_call(m):
            (count.trip or m.trip).loop.is_periodic = True
        trip = count.family, count.witness
        if isinstance(period, Const) and period.value == 2:
            with m.guards.testing(_subject(m, term), "parity"):
                out_of_turn = unknown_condition(m, "out of turn", *trip, expected=False)
            guard = out_of_turn ^ (count.witness % 2 == remainder)
        else:
            irregular = unknown_condition(m, "irregular", *trip, expected=False)
            before = m.conditions.get((*series, count.witness - 1), FALSE)
            with m.guards.testing(_subject(m, term), (count.offset, remainder)):
                fresh = _exclusive(m, term.origin, remainder)
            guard = m.guards.both(fresh, m.guards.either(before ^ 1, irregular))
        m.conditions[(*series, count.witness)] = guard
    return m.conditions[(*series, count.witness)]


def _may_decide_watched_call(m: Machine) -> bool:
    """False for the usual `if i % 100 == 0: print(...)`, which deserves no further trip."""
    statement = m.execution.node
    if not isinstance(statement, ast.If):
        return m.is_watching
    jumps = any(isinstance(inner, ast.Continue) for inner in statement.body)
    return jumps or not m.watched.isdisjoint(syntax.called_names(statement))


def linear(m: Machine, value: Value) -> tuple[Hashable, int]:
    """The value as a symbol plus a whole number."""
    if isinstance(value, Const) and isinstance(value.value, int):
        return None, value.value
    if isinstance(value, Count) and value.trip is None:
        return (None, value.witness) if value.is_exact else (value.family, value.witness)
    if isinstance(value, Term) and value.kind is Kind.OPERATOR and value.name in ("add", "sub"):
        amount = value.args[1]
        if isinstance(amount, Const) and isinstance(amount.value, int):
            symbol, offset = linear(m, value.args[0])
            return symbol, offset + (amount.value if value.name == "add" else -amount.value)
    return m.identity(value), 0


def _beyond_last(m: Machine, count: Count, other: Value) -> int | None:
    """How far `other` lies past the count's value on its loop's last trip, where that is known."""
    if count.trip is None or count.trip.loop.last_index is None:
        return None
    symbol, offset = linear(m, other)
    last_symbol, last_offset = count.trip.loop.last_index
    distance = offset - count.offset - last_offset
    if symbol != last_symbol or distance < -1:
        return None
    count.trip.loop.asks_for_last = True
    return distance


def _by_witness(m: Machine, left: Count, right: Count, holds: bool) -> int:
    """Two loops' indices pair off as their witnesses do; for other counters, that is a guess."""
    is_sure = (left.is_exact and right.is_exact) or (left.trip and right.trip)
    return int(holds) if is_sure else m.guards.doubt ^ holds


def _count_equals(m: Machine, count: Count, other: Value) -> int:
    distance = _beyond_last(m, count, other)
    if count.trip is not None and distance is not None and distance >= 0:
        return int(distance == 0 and count.trip.is_last)
    if isinstance(other, Count):
        return _by_witness(m, count, other, count.witness == other.witness)
    if not isinstance(other, Const):
        equals = unknown_condition(m, "equal", m.identity(count), m.identity(other))
        if count.trip is None:
            return equals
        count.trip.loop.asks_for_last = True  # which is what such a test is mostly for
        return equals if count.trip.is_last else m.guards.both(equals, m.guards.doubt)
    if count.is_exact or not isinstance(other.value, (int, float)):
        return int(count.witness == other.value)
    if count.is_lower_bound and count.witness > other.value:
        return FALSE
    return _exclusive(m, m.identity(count), other.value)


def _less(m: Machine, left: Value, right: Value) -> int:
    if isinstance(left, Count) and left.trip is not None:
        distance = _beyond_last(m, left, right)
        if distance is not None and distance >= 0:
            return int(distance > 0 or not left.trip.is_last)
    if isinstance(right, Count) and right.trip is not None:
        distance = _beyond_last(m, right, left)
        if distance is not None:
            return int(distance < 0 and right.trip.is_last)
    if isinstance(left, Count) and isinstance(right, Count):
        return _by_witness(m, left, right, left.witness < right.witness)
    low, high = _number(left), _number(right)
    if low is not None and high is not None:
        return int(low < high)
    if isinstance(left, Count) and left.is_lower_bound and _holds(operator.ge, left.witness, high):
        return FALSE
    if (
        isinstance(right, Count)
        and right.is_lower_bound
        and _holds(operator.gt, right.witness, low)
    ):
        return TRUE
    if low == 0 and isinstance(right, Term):
        return truth(m, right)
    is_reversed = isinstance(left, Const) or isinstance(right, Count)
    subject, bound = (right, left) if is_reversed else (left, right)
    with m.guards.testing(_subject(m, subject), (is_reversed, m.identity(bound))):
        holds = unknown_condition(m, "less", m.identity(left), m.identity(right))
    if not isinstance(subject, Count) or not subject.is_lower_bound:
        return holds
    flip = not is_reversed
    return _stays_beyond(m, subject, (is_reversed, m.identity(bound)), holds ^ flip) ^ flip


def _stays_beyond(m: Machine, index: Count, bound: Hashable, is_beyond: int) -> int:
    """A rising counter that has passed a bound does not fall back."""
    series = ("beyond", index.family, index.offset, bound)
    if (*series, index.witness) not in m.conditions:
        before = m.conditions.get((*series, index.witness - 1), FALSE)
        m.conditions[(*series, index.witness)] = m.guards.either(before, is_beyond)
    return m.conditions[(*series, index.witness)]


def _subject(m: Machine, value: Value) -> Hashable:
    """The same for a counter on every trip, and for all its remainders by one period."""
    if isinstance(value, Term) and value.kind is Kind.OPERATOR and value.name == "mod":
        return Remainder(_subject(m, value.args[0]), m.identity(value.args[1]))
    return ("count", value.family) if isinstance(value, Count) else m.identity(value)


def _holds(relation: Callable[[float, float], bool], left: float, right: float | None) -> bool:
    return right is not None and relation(left, right)


def _number(value: Value) -> float | None:
    if isinstance(value, Count):
        return value.witness if value.is_exact else None
    if isinstance(value, Const) and isinstance(value.value, (int, float)):
        return value.value
    return None


def _contains(m: Machine, container: Value, item: Value) -> int:
    if isinstance(container, Instance) and container.contents is not None:
        container = container.contents
    if isinstance(container, Const) and isinstance(item, Const):
        texts = isinstance(container.value, str) and isinstance(item.value, str)
        return int(texts and item.value in container.value)
    if isinstance(container, Seq):
        members = container.entries
    elif isinstance(container, Table):
        members = [
            (binding.guard, container.keys[key])
            for key, cell in container.cells.items()
            for binding in bindings_of(cell)
        ]
    else:
        subject = m.identity(container.stop if isinstance(container, Range) else container)
        return unknown_condition(m, "in", m.identity(item), subject)
    holds = FALSE
    if any(isinstance(member, (Term, Choice)) for _, member in members) and len(members) > 2:
        # Comparing unknowns pair by pair would tell nothing, at great cost.
        same = [entry for entry in members if m.identity(entry[1]) == m.identity(item)]
        holds = unknown_condition(m, "in", m.identity(item), container, len(members))
        members = same
    elif not container.is_exact:
        holds = unknown_condition(m, "in", m.identity(item), m.identity(container))
    for guard, member in members:
        for inner_guard, inner in options_of(member):
            present = m.guards.both(guard, inner_guard)
            holds = m.guards.either(holds, m.guards.both(present, equal(m, item, inner)))
    return holds
