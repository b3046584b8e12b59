"""Assignment in all its forms."""

from __future__ import annotations

import ast

from gradfix._interp import classes, containers, names, operators, syntax
from gradfix._interp.container_methods import sequence_method
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.registries import self_filling
from gradfix._interp.values import NONE, Const, Instance, Kind, Seq, Table, Term, Value, options_of


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        names.store(m, target.id, value, target)
    elif isinstance(target, ast.Attribute):
        classes.set_attribute(m, m.evaluate(target.value), target.attr, value, target)
    elif isinstance(target, ast.Subscript):
        containers.set_item(m, m.evaluate(target.value), m.evaluate(target.slice), value, target)
    elif isinstance(target, (ast.Tuple, ast.List)):
        parts = _unpacked(m, target, value)
        for element, part in zip(target.elts, parts, strict=True):
            assign(m, element.value if isinstance(element, ast.Starred) else element, part)


def _unpacked(m: Machine, target: ast.Tuple | ast.List, value: Value) -> list[Value]:
    count = len(target.elts)
    star = next((i for i, e in enumerate(target.elts) if isinstance(e, ast.Starred)), None)
    if star is None:
        return containers.unpack(m, value, count, target)
    value = m.collect(value, target)
    after = count - star - 1
    middle = Seq.of(Const(star), Const(-after or None), NONE)
    middle.names = containers.SLICE
    indices = [*map(Const, range(star)), middle, *map(Const, range(-after, 0))]
    return [containers.get_item(m, value, index, target) for index in indices]


def run_assignment(m: Machine, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value is None:
        return
    value = m.evaluate(node.value)
    if m.trip is None:
        if type(node.value) is ast.Constant and node.value.value is not None and _is_setup(m):
            value = Const(node.value.value, is_setting=True)
    elif type(value) is not Term and type(node) is ast.Assign and syntax.updates_itself(node):
        value = operators.widened(m, NONE, value)
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        is_shared = m.frame.function is None and _is_empty_container(value)
        if is_shared and (name := syntax.last_name(target)) and name in self_filling(m.project):
            value = m.emit(Kind.FOREIGN, node, name)
            m.registries.add(value)
        assign(m, target, value)


def _is_empty_container(value: Value) -> bool:
    return not value.cells if isinstance(value, Table) else getattr(value, "entries", None) == []


def _is_setup(m: Machine) -> bool:
    return m.frame.function is None or m.frame.function.name == "__init__"


def run_update(m: Machine, node: ast.AugAssign) -> None:
    target, name = node.target, operators.NAMES[type(node.op)]
    current, amount = m.evaluate(target), m.evaluate(node.value)
    operands = ((target, current), (node.value, amount))

    def updated(option: Value) -> Value:
        items = containers.unwrapped(option)
        if isinstance(items, Seq) and items.kind == "list" and name == "add":
            sequence_method(m, items, "extend", Call(node, [amount]))
            return option
        if isinstance(items, Table):
            m.call_method(items, "update", Call(node, [amount]))
            return option
        return operators.widened(
            m, option, operators.operate(m, name, (option, amount), node, operands)
        )

    if any(isinstance(option, Term) for _, option in options_of(current)):
        given = [m.snapshot(amount, node)]
        result: Value = m.emit(Kind.UPDATE, node, name, current, given, operands=operands)
    else:
        result = m.each(current, updated)
    if isinstance(target, ast.Name):
        assign(m, target, result)
        return
    owner = m.evaluate(target.value) if isinstance(target, (ast.Attribute, ast.Subscript)) else NONE
    if isinstance(owner, (Instance, Table)):
        m.note_side_effect(owner.born if isinstance(owner, Table) else owner.shadow.time, result)
    if isinstance(target, ast.Subscript):
        containers.set_item(m, owner, m.evaluate(target.slice), result, target)
    elif isinstance(target, ast.Attribute):
        if isinstance(owner, Term) and m.library.is_state(target.attr):
            return  # the update has changed the attribute's object in place
        classes.set_attribute(m, owner, target.attr, result, target)
