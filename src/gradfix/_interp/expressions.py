"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from gradfix._interp import calls, conditions, containers, loops, names, operators
from gradfix._interp.classes import class_member
from gradfix._interp.container_methods import extend, update_table
from gradfix._interp.functions import define_function
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Const,
    Count,
    Instance,
    Kind,
    Option,
    Scope,
    Seq,
    Stream,
    Table,
    Term,
    Value,
    options_of,
)


def condition(m: Machine, node: ast.expr) -> int:
    """The guard under which the expression is true."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
        return condition(m, node.operand) ^ 1
    if isinstance(node, ast.Compare):
        return _comparison(m, node)
    if not isinstance(node, ast.BoolOp):
        return conditions.truth(m, _as_truth(m, m.evaluate(node), node))
    before, undecided = m.live, TRUE
    flip = isinstance(node.op, ast.Or)
    for part in node.values:
        m.live = m.guards.both(before, undecided)
        if m.live:
            with m.guards.beside(undecided):
                test = m.widening.small(condition(m, part), m.live)
            undecided = m.guards.both(undecided, test ^ flip)
    m.live = before
    return undecided ^ flip


def _as_truth(m: Machine, value: Value, node: ast.expr) -> Value:
    for name in ("__bool__", "__len__") if isinstance(value, Instance) else ():
        if isinstance(value, Instance) and class_member(m, value.cls, name) is not None:
            return m.call_method(value, name, Call(node, []))
    return value


def _comparison(m: Machine, node: ast.Compare) -> int:
    holds, left = TRUE, m.evaluate(node.left)
    for relation, right_node in zip(node.ops, node.comparators, strict=True):
        right = m.evaluate(right_node)
        holds = m.guards.both(holds, conditions.compare(m, relation, left, right))
        left = right
    return holds


def _comparison_value(m: Machine, node: ast.Compare) -> Value:
    """On unknowns it may be a mask, so it becomes a condition only when something tests it."""
    if len(node.ops) > 1:
        return m.boolean(_comparison(m, node))
    pair = [m.evaluate(node.left), m.evaluate(node.comparators[0])]
    if not any(isinstance(option, Term) for value in pair for _, option in options_of(value)):
        return m.boolean(conditions.compare(m, node.ops[0], *pair))
    return m.emit(Kind.OPERATOR, node, "compare", args=[m.snapshot(value, node) for value in pair])


def _boolean_operation(m: Machine, node: ast.BoolOp) -> Value:
    before, options = m.live, []
    for part in node.values:
        if not m.live:
            break
        value = m.evaluate(part)
        decides = conditions.truth(m, value) ^ isinstance(node.op, ast.And)
        decides = TRUE if part is node.values[-1] else decides
        options.append((m.guards.both(m.live, decides), value))
        m.live = m.guards.without(m.live, decides)
    m.live = before
    return m.choose(options)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    test, before = m.widening.small(condition(m, node.test), m.live), m.live
    options: list[Option] = []
    for guard, branch in ((test, node.body), (test ^ 1, node.orelse)):
        m.live = m.guards.both(before, guard)
        if m.live:
            options.append((guard, m.evaluate(branch)))
    m.live = before
    return m.choose(options)


def _binary(m: Machine, node: ast.BinOp) -> Value:
    left, right = m.evaluate(node.left), m.evaluate(node.right)
    operands = ((node.left, left), (node.right, right))
    return operators.operate(m, operators.NAMES[type(node.op)], (left, right), node, operands)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return m.boolean(condition(m, node))
    value = m.evaluate(node.operand)
    name = operators.NAMES[type(node.op)]
    return operators.operate(m, name, (value,), node, ((node.operand, value),))


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    container = m.evaluate(node.value)
    return containers.get_item(
        m, container, m.evaluate(node.slice), node, [(node.value, container)]
    )


def _slice(m: Machine, node: ast.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    bounds = Seq.of(*(NONE if part is None else m.evaluate(part) for part in parts))
    bounds.names = containers.SLICE
    return bounds


def _display(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    operands: list[tuple[ast.expr, Value]] = []
    items = Seq("tuple" if isinstance(node, ast.Tuple) else "list", [], m.time, operands=operands)
    for element in node.elts:
        inner = element.value if isinstance(element, ast.Starred) else element
        value = m.evaluate(inner)
        operands.append((inner, value))
        if inner is element:
            items.entries.append((TRUE, value))
        else:
            extend(m, items, value, Call(inner, []))
    return items


def _dictionary(m: Machine, node: ast.Dict) -> Value:
    table = Table(m.time)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        if key_node is None:
            update_table(m, table, Call(node, [m.evaluate(value_node)]))
            continue
        key, value = m.evaluate(key_node), m.evaluate(value_node)
        if isinstance(value_node, ast.Constant):
            value = Const(value_node.value, is_setting=True)
        containers.set_item(m, table, key, value, node)
    return table


def _comprehend(
    m: Machine, node: ast.expr, clauses: Sequence[ast.comprehension], produce: Callable[[], None]
) -> None:
    if not clauses:
        produce()
        return
    clause = clauses[0]

    def body(value: Value) -> None:
        m.assign(clause.target, value)
        passes = TRUE
        for test in clause.ifs:
            passes = m.guards.both(passes, condition(m, test))
        m.under(passes, lambda: _comprehend(m, node, clauses[1:], produce))

    loops.iterate(m, m.evaluate(clause.iter), node, body)


def _generator(m: Machine, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Stream:
    frame, outer, made_in = m.frame, m.frame.scope, m.execution

    def run(consume: Callable[[Value], None]) -> None:
        consumer, inner = (
            (m.frame, m.execution, frame.scope),
            Scope(outer.file, outer, m.live, is_comprehension=True),
        )

        def produce() -> None:
            value = m.evaluate(node.elt)
            m.frame, m.execution, frame.scope = consumer
            consume(value)
            m.frame, m.execution, frame.scope = frame, made_in, inner

        m.frame, m.execution, frame.scope = frame, made_in, inner
        _comprehend(m, node, node.generators, produce)
        m.frame, m.execution, frame.scope = consumer

    return Stream(run)


def _dictionary_comprehension(m: Machine, node: ast.DictComp) -> Value:
    table, outer = Table(m.time), m.frame.scope

    def produce() -> None:
        containers.set_item(m, table, m.evaluate(node.key), m.evaluate(node.value), node)

    m.frame.scope = Scope(outer.file, outer, m.live, is_comprehension=True)
    _comprehend(m, node, node.generators, produce)
    m.frame.scope = outer
    return table


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [m.evaluate(p.value if isinstance(p, ast.FormattedValue) else p) for p in node.values]
    is_plain = not any(
        getattr(p, "format_spec", None) or getattr(p, "conversion", -1) > 0 for p in node.values
    )
    if is_plain and all(isinstance(part, (Const, Count)) for part in parts):
        return Const("".join(str(getattr(p, "value", getattr(p, "witness", ""))) for p in parts))
    term = m.emit(Kind.OPERATOR, node, "format", args=[m.snapshot(part, node) for part in parts])
    return m.identify(term, "format", *map(m.identity, parts))


def _named(m: Machine, node: ast.NamedExpr) -> Value:
    value = m.evaluate(node.value)
    inner = m.frame.scope
    while m.frame.scope.is_comprehension and m.frame.scope.parent is not None:
        m.frame.scope = m.frame.scope.parent
    m.assign(node.target, value)
    m.frame.scope = inner
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = NONE if node.value is None else m.evaluate(node.value)
    consume = m.on_yield
    if consume is None:
        m.emit(Kind.ESCAPE, node, args=[m.snapshot(value, node)])
    elif isinstance(node, ast.YieldFrom):
        loops.iterate(m, value, node, consume)
    elif m.live != FALSE:
        consume(value)
    return m.unknown(node)


EVALUATORS: dict[type[ast.expr], Callable[[Machine, Any], Value]] = {
    ast.Name: names.load,
    ast.Constant: lambda _, node: Const(node.value),
    ast.Attribute: lambda m, node: m.attribute(m.evaluate(node.value), node.attr, node),
    ast.Call: calls.evaluate_call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean_operation,
    ast.Compare: _comparison_value,
    ast.IfExp: _conditional,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.List: _display,
    ast.Tuple: _display,
    ast.Set: _display,
    ast.Dict: _dictionary,
    ast.GeneratorExp: _generator,
    ast.ListComp: lambda m, node: m.collect(_generator(m, node), node),
    ast.SetComp: lambda m, node: m.collect(_generator(m, node), node),
    ast.DictComp: _dictionary_comprehension,
    ast.Lambda: define_function,
    ast.JoinedStr: _formatted,
    ast.NamedExpr: _named,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
    ast.Await: lambda m, node: m.evaluate(node.value),
    ast.Starred: lambda m, node: m.evaluate(node.value),
}
# Such as the template strings of a later Python.
EVALUATORS |= dict.fromkeys(set(ast.expr.__subclasses__()) - EVALUATORS.keys(), Machine.unknown)
