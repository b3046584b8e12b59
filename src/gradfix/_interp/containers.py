"""Lists, tuples and dicts whose entries may be present only under a guard."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from gradfix._interp import budgets
from gradfix._interp.conditions import equal
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Option,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
    options_of,
    terms_in,
)

if TYPE_CHECKING:
    from gradfix._interp.records import Operand

Node = ast.expr | ast.stmt
SLICE = ("start", "stop", "step")


def unwrapped(value: Value) -> Value:
    return value.contents if isinstance(value, Instance) and value.contents is not None else value


def live_entries(m: Machine, items: Seq) -> list[Option]:
    return [entry for entry in items.entries if m.guards.both(m.live, entry[0])]


def is_spread(items: Seq) -> bool:
    """Whether an entry stands for an unknown number of items."""
    return not items.is_exact and any(t.name == "*" for t in terms_in(items, depth=2))


def positions(m: Machine, items: Seq) -> list[int] | None:
    """Where the entries that are present stand, unless a condition leaves that open."""
    guards, found = m.guards, []
    for position, (guard, _) in enumerate(items.entries):
        if guard == TRUE or not guards.plausible(guards.without(m.live, guard)):
            if guards.both(m.live, guard):
                found.append(position)
        elif guards.plausible(guards.both(m.live, guard)):
            return None
    return found


def present(m: Machine, items: Seq) -> list[Value] | None:
    found = positions(m, items)
    return None if found is None else [items.entries[position][1] for position in found]


def table_items(m: Machine, table: Table) -> list[tuple[int, Value, Value]]:
    items = []
    for key, cell in list(table.cells.items()):
        guard = FALSE
        for binding in bindings_of(cell):
            guard = m.guards.either(guard, binding.guard)
        if (value := m.read(table.cells, key)) is not None:
            items.append((guard, table.keys[key], value))
    return items


def key_of(m: Machine, key: Value) -> Hashable:
    if isinstance(key, Const):
        return ("constant", key.value)
    return ("constant", key.witness) if isinstance(key, Count) else m.identity(key)


def whole_number(value: Value | None) -> int | None:
    if isinstance(value, Count):
        return value.witness
    return value.value if isinstance(value, Const) and isinstance(value.value, int) else None


def pick(m: Machine, node: Node, values: Sequence[Value]) -> Term:
    return m.emit(Kind.PICK, node, args=[m.snapshot(value, node) for value in values])


def note_change(m: Machine, container: Seq | Table, added: Value | None = None) -> None:
    m.note_side_effect(container.born, added)
    for trip in m.trip.stack() if m.trip else ():
        if not trip.loop.is_exact and trip.start > container.born:
            container.is_exact = False


def get_item(
    m: Machine, container: Value, index: Value, node: Node, operands: Sequence[Operand] = ()
) -> Value:
    if isinstance(container, Choice) and not all(isinstance(v, Term) for _, v in container.options):
        return m.each(container, lambda option: get_item(m, option, index, node, operands))
    if isinstance(container, Instance) and container.contents is None:
        return m.call_method(container, "__getitem__", Call(node, [index]))
    inner = unwrapped(container)
    if isinstance(inner, (Seq, Table)) and isinstance(index, Choice):
        return m.each(index, lambda option: get_item(m, container, option, node, operands))
    if isinstance(inner, Table):
        return _look_up(m, inner, index, node)
    if isinstance(inner, Seq) and is_spread(inner):
        return pick(m, node, [inner])
    if isinstance(inner, Seq) and isinstance(index, Seq) and index.names == SLICE:
        part = _slice(m, inner, index, node)
        if isinstance(container, Instance) and isinstance(part, Seq):
            return Instance(container.cls, m.unknown(node), contents=part)
        return part
    if isinstance(inner, Seq):
        return _index(m, inner, index, node)
    if isinstance(container, Term) and (found := _in_namespace(m, container, index, node)):
        return found
    if isinstance(container, Term):
        stored = m.read(m.term_cells.get(container.origin, {}), key_of(m, index))
        if stored is not None:
            return stored
    term = m.emit(Kind.ITEM, node, receiver=container, args=[index], operands=operands)
    return m.identify(term, "item", m.identity(container), key_of(m, index))


def _in_namespace(m: Machine, names: Term, key: Value, node: Node) -> Value | None:
    """`module.__dict__[key]`, and `getattr(library, key)` for a key that is not known."""
    owner = names.receiver if names.kind is Kind.ATTRIBUTE and names.name == "__dict__" else None
    if names.kind is Kind.IMPORT:
        name = names.name.removesuffix(".__dict__")
        if not isinstance(key, Const | Choice) and m.library.has_members_alike(name):
            return m.imported(f"{name}.<any>", node)
        owner = m.imported(name, node) if name != names.name else None
    texts = [getattr(option, "value", None) for _, option in options_of(key)]
    if owner is None or not all(isinstance(text, str) for text in texts):
        return None
    return m.each(key, lambda text: m.attribute(owner, getattr(text, "value", ""), node))


def _may_wander(index: Count, size: int) -> bool:
    """Whether later trips, which are not run, may reach entries that those which are run do not."""
    is_covered = index.trip is not None and size <= index.trip.loop.items_seen
    return not index.is_exact and not is_covered


def any_of(m: Machine, expected: Value, values: Sequence[Value]) -> Value:
    """One value is expected, but it may be any of them."""
    options, rest = [(m.guards.doubt ^ 1, expected)], m.guards.doubt
    for value in values[:-1]:
        chosen = m.guards.both(rest, m.guards.variable(expected=False))
        options.append((chosen, value))
        rest = m.guards.without(rest, chosen)
    return m.choose([*options, (rest, values[-1])])


def reorder(m: Machine, items: Seq) -> None:
    values = [value for _, value in items.entries]
    if len(values) > budgets.UNROLLED_TRIPS:
        values = [pick(m, m.execution.node, values)]
    items.entries = [(guard, any_of(m, value, values)) for guard, value in items.entries]


def _index(m: Machine, items: Seq, index: Value, node: Node) -> Value:
    values, number = present(m, items), whole_number(index)
    if values is None and number is not None and number > 0:
        values = _unless_cut_short(m, items)
    if values and number is not None and -len(values) <= number < len(values):
        if isinstance(index, Count) and _may_wander(index, len(values)):
            return any_of(m, values[number], values)
        return m.choose([(TRUE, values[number])])
    if values and number is None and len(values) <= budgets.CHOICES:
        options, taken = [], FALSE
        for position, value in enumerate(values[:-1]):
            guard = m.guards.without(equal(m, index, Const(position)), taken)
            options.append((guard, value))
            taken = m.guards.either(taken, guard)
        return m.choose([*options, (taken ^ 1, values[-1])])
    entries = live_entries(m, items)
    if entries and number in (0, -1):
        options, taken = [], FALSE
        for guard, value in entries if number == 0 else reversed(entries):
            options.append((m.guards.without(guard, taken), value))
            taken = m.guards.either(taken, guard)
        return m.choose(options)
    return pick(m, node, [value for _, value in entries])


def _unless_cut_short(m: Machine, items: Seq) -> list[Value] | None:
    """A list that a loop fills until it breaks has each entry in its place, or not at all."""
    entries = live_entries(m, items)
    is_chain = all(
        m.guards.implies(later, earlier) for (earlier, _), (later, _) in pairwise(entries)
    )
    return [value for _, value in entries] if is_chain else None


def _slice(m: Machine, items: Seq, bounds: Seq, node: Node) -> Value:
    values, limits = present(m, items), [value for _, value in bounds.entries]
    numbers = [whole_number(limit) for limit in limits]
    is_known = all(
        number is not None or (isinstance(limit, Const) and limit.value is None)
        for number, limit in zip(numbers, limits, strict=True)
    )
    if values is None or not is_known or numbers[2] == 0:
        return pick(m, node, [value for _, value in live_entries(m, items)])
    entries: list[Option] = [(TRUE, value) for value in values[slice(*numbers)]]
    return Seq(items.kind, entries, m.time, items.is_exact)


def _look_up(m: Machine, table: Table, key: Value, node: Node) -> Value:
    if (factory := table.factory) is not None:
        missing = m.live
        for binding in bindings_of(table.cells.get(key_of(m, key))):
            missing = m.guards.without(missing, binding.guard)
        m.under(missing, lambda: set_item(m, table, key, m.call(factory, Call(node, [])), node))
    value = m.read(table.cells, key_of(m, key), node if isinstance(node, ast.expr) else None)
    if value is not None and isinstance(key, Count) and _may_wander(key, len(table.cells)):
        return any_of(m, value, [other for _, _, other in table_items(m, table)])
    if value is not None:
        return value
    if table.is_exact and isinstance(key, Const) and not table.cells:
        m.note_missing(None, node)
    items = table_items(m, table)
    is_plain = all(isinstance(known, Const) for _, known, _ in items)
    if isinstance(key, Term) and is_plain and 0 < len(items) <= budgets.CHOICES:
        options = [(equal(m, key, known), value) for _, known, value in items[:-1]]
        rest = TRUE
        for guard, _ in options:
            rest = m.guards.without(rest, guard)
        return m.choose([*options, (rest, items[-1][2])])
    return pick(m, node, [value for _, _, value in items])


def set_item(m: Machine, container: Value, index: Value, value: Value, node: Node) -> None:
    inner = unwrapped(container)
    if isinstance(inner, Choice) or (isinstance(index, Choice) and isinstance(inner, (Seq, Table))):

        def store(option: Value) -> Value:
            pair = (option, index) if isinstance(inner, Choice) else (inner, option)
            set_item(m, *pair, value, node)
            return value

        m.each(inner if isinstance(inner, Choice) else index, store)
    elif isinstance(inner, Table):
        key = key_of(m, index)
        if not isinstance(index, Const):
            note_change(m, inner, value)
        inner.keys[key] = index
        target = node if isinstance(node, ast.Subscript) else None
        m.note_store(inner.born, m.write(inner.cells, key, value, TRUE, target, inner))
        if inner.fields_of is not None:
            name = index.value if isinstance(index, Const) else key
            m.write(inner.fields_of.cells, name, value, TRUE)
        if isinstance(index, Term) and any(isinstance(k, Const) for k in inner.keys.values()):
            m.emit(Kind.ESCAPE, node, args=[m.snapshot(value, node)])  # it may be any of those
    elif isinstance(inner, Seq) and isinstance(index, Seq):
        if all(getattr(bound, "value", 0) is None for _, bound in index.entries):
            m.call_method(inner, "clear", Call(node, []))
        m.call_method(inner, "extend", Call(node, [value]))
    elif isinstance(inner, Seq):
        _set_entry(m, inner, index, value)
    elif isinstance(inner, Instance):
        m.call_method(inner, "__setitem__", Call(node, [index, value]))
    else:
        m.emit(Kind.SET_ITEM, node, receiver=inner, args=[m.snapshot(value, node), index])
        if isinstance(inner, Term) and isinstance(index, Const) and isinstance(index.value, str):
            m.write(m.term_cells.setdefault(inner.origin, {}), key_of(m, index), value, TRUE)


def _set_entry(m: Machine, items: Seq, index: Value, value: Value) -> None:
    m.note_side_effect(items.born, value if getattr(value, "kind", None) is Kind.UPDATE else None)
    found, number = positions(m, items), whole_number(index)
    if found is not None and number is not None and -len(found) <= number < len(found):
        changes = [(found[number], m.live)]
    else:
        maybe = m.guards.both(m.live, m.guards.variable(expected=False))
        changes = [(position, maybe) for position in range(len(items.entries))]
    live, m.live = m.live, TRUE
    for position, when in changes:
        guard, old = items.entries[position]
        items.entries[position] = (guard, m.choose([(when, value), (when ^ 1, old)]))
    m.live = live


def length(m: Machine, value: Value, node: Node) -> Value:
    value = unwrapped(value)
    if isinstance(value, Table):
        value = Seq("tuple", [(g, k) for g, k, _ in table_items(m, value)], 0, value.is_exact)
    if isinstance(value, Seq) and (found := positions(m, value)) is not None:
        return Const(len(found)) if value.is_exact else Count(len(found), False, m.identity(value))
    if isinstance(value, Term) and (known := m.library.length(value)) is not None:
        return Const(known)
    if isinstance(value, Choice) and not any(isinstance(v, Term) for _, v in value.options):
        return m.each(value, lambda option: length(m, option, node))
    return m.identify(m.emit(Kind.OPERATOR, node, "len"), "len", m.identity(value))


def unpack(m: Machine, value: Value, count: int, node: Node) -> list[Value]:
    if isinstance(value, Seq) and (values := present(m, value)) and len(values) == count:
        return values
    if not isinstance(value, (Term, Choice, Seq)):
        value = m.collect(value, node)
    return [get_item(m, value, Const(position), node) for position in range(count)]
