"""The methods of lists, dicts and strings."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence

from gradfix._interp.conditions import compare
from gradfix._interp.containers import (
    any_of,
    get_item,
    key_of,
    live_entries,
    note_change,
    pick,
    positions,
    present,
    reorder,
    set_item,
    table_items,
    unpack,
    unwrapped,
    whole_number,
)
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call, Change
from gradfix._interp.values import NONE, Const, Count, Instance, Kind, Seq, Table, Value

_STRING_METHODS = frozenset(
    {"lower", "upper", "strip", "startswith", "endswith", "replace", "format", "find", "split"}
)


def extend(m: Machine, items: Seq, iterable: Value, call: Call) -> None:
    def add(option: Value) -> Value:
        more = m.collect(option, call.node)
        entries = more.entries if isinstance(more, Seq) else [(m.live, spread(m, more, call))]
        items.entries.extend((m.guards.both(m.live, guard), value) for guard, value in entries)
        items.is_exact &= isinstance(more, Seq) and more.is_exact
        return NONE

    m.each(iterable, add)


def spread(m: Machine, iterable: Value, call: Call) -> Value:
    """One entry that stands for all the items of an iterable that cannot be taken apart."""
    return m.emit(Kind.ELEMENT, call.node, "*", iterable)


def sequence_method(m: Machine, items: Seq, name: str, call: Call) -> Value | None:
    first = call.argument(0)
    if name == "copy":
        return Seq(items.kind, list(items.entries), m.time, items.is_exact)
    if name in ("index", "count"):
        return m.unknown(call.node)
    if name in ("append", "add") and first is not None:
        items.entries.append((m.live, first))
        m.appended.append((items, call, m.execution))
    elif name == "appendleft" and first is not None:
        items.entries.insert(0, (m.live, first))
    elif name == "insert" and len(call.args) == 2:
        items.entries.insert(whole_number(first) or 0, (m.live, call.args[1]))
    elif name in ("extend", "update") and first is not None:
        extend(m, items, first, call)
    elif name == "clear":
        m.note_side_effect(items.born)
        remaining = [(m.guards.without(guard, m.live), value) for guard, value in items.entries]
        items.entries[:] = [entry for entry in remaining if entry[0]]
        return NONE
    elif name == "reverse":
        items.entries.reverse()
    elif name in ("pop", "popleft"):
        return _pop(m, items, first or Const(0 if name == "popleft" else -1), call)
    elif name in ("sort", "rotate"):
        reorder(m, items)
    elif name in ("remove", "discard"):
        doubt = m.guards.variable(expected=False)
        items.entries[:] = [(m.guards.both(g, doubt), value) for g, value in items.entries]
        items.is_exact = False
    else:
        return None
    note_change(m, items, first if name in ("append", "add", "extend") else None)
    return NONE


def _pop(m: Machine, items: Seq, index: Value, call: Call) -> Value:
    found, number = positions(m, items), whole_number(index)
    if found is None or number is None or not -len(found) <= number < len(found):
        value: Value = pick(m, call.node, [value for _, value in live_entries(m, items)])
        sequence_method(m, items, "remove", call)
        return value
    guard, value = items.entries[found[number]]
    items.entries[found[number]] = (m.guards.without(guard, m.live), value)
    note_change(m, items)
    return (
        any_of(m, value, [items.entries[position][1] for position in found])
        if m.lateness
        else value
    )


def update_table(m: Machine, table: Table, call: Call) -> None:
    def merge(source: Value) -> Value:
        source = unwrapped(source)
        pairs = source if isinstance(source, Table) else m.collect(source, call.node)
        if isinstance(pairs, Table):
            items = table_items(m, pairs)
        elif isinstance(pairs, Seq):
            parts = [(guard, unpack(m, pair, 2, call.node)) for guard, pair in pairs.entries]
            items = [(guard, key, value) for guard, (key, value) in parts]
        else:
            items = [(m.live, m.unknown(call.node), spread(m, pairs, call))]
        table.is_exact &= isinstance(pairs, (Table, Seq)) and pairs.is_exact
        live = m.live
        for guard, key, value in items:
            m.live = m.guards.both(live, guard)
            set_item(m, table, key, value, call.node)
        m.live = live
        return NONE

    for source in call.args:
        m.each(source, merge)
    for key, value in call.kwargs.items():
        set_item(m, table, Const(key), value, call.node)


def table_method(m: Machine, table: Table, name: str, call: Call) -> Value | None:
    if name in ("items", "keys", "values"):
        entries = [
            (guard, Seq.of(key, value) if name == "items" else key if name == "keys" else value)
            for guard, key, value in table_items(m, table)
        ]
        return Seq("list", entries, m.time, table.is_exact)
    if name == "update":
        update_table(m, table, call)
        return NONE
    if name == "copy":
        copy = Table(m.time)
        update_table(m, copy, call.with_args(table))
        return copy
    if name == "popitem" and (items := table_items(m, table)):
        forget(m, table, [key_of(m, items[-1][1])])
        return Seq.of(*items[-1][1:])
    if name == "clear":
        forget(m, table, list(table.cells))
        return NONE
    if name not in ("get", "pop", "setdefault") or not call.args:
        return None
    key, default = call.args[0], call.argument(1, "default") or NONE
    has_key = compare(m, ast.In(), key, table)
    if name == "setdefault":
        m.under(has_key ^ 1, lambda: set_item(m, table, key, default, call.node))
        return get_item(m, table, key, call.node)
    value = default
    if m.guards.both(m.live, has_key) or (name == "pop" and len(call.args) == 1):
        value = get_item(m, table, key, call.node)
        if name == "get" or len(call.args) > 1:
            value = m.choose([(has_key, value), (has_key ^ 1, default)])
    if name == "pop":
        forget(m, table, [key_of(m, key)])
    return value


def forget(m: Machine, table: Table | Instance, keys: Sequence[Hashable]) -> None:
    born = table.born if isinstance(table, Table) else table.shadow.time
    m.changes.append(Change(m.time, born, None))
    for key in keys:
        binding = table.cells.get(key)
        while binding is not None:
            binding.guard = m.guards.without(binding.guard, m.live)
            binding = binding.previous


def string_method(m: Machine, text: Const, name: str, call: Call) -> Value:
    given = [Const(a.witness) if isinstance(a, Count) else a for a in call.args]
    if name == "join" and given and isinstance(given[0], Seq):
        parts = present(m, given[0]) or []
        given = [Const([getattr(part, "value", None) for part in parts])]
    if (name in _STRING_METHODS or name == "join") and not call.kwargs:
        constants = [value.value for value in given if isinstance(value, Const)]
        is_short = isinstance(text.value, str) and len(text.value) < 200 and ":" not in text.value
        if len(constants) == len(given) and is_short:
            try:
                result = getattr(text.value, name)(*constants)
            except (AttributeError, LookupError, TypeError, ValueError):
                return m.unknown(call.node)
            if isinstance(result, list):
                return Seq("list", Seq.of(*map(Const, result)).entries, m.time)
            return Const(result)
    return m.emit_call(Kind.OPERATOR, "format", None, call)
