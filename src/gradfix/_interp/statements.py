"""Runs statements. Branches are joined under guards; the run never forks."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from gradfix._interp import assignments, budgets, classes, conditions, loops, names, syntax
from gradfix._interp.container_methods import forget
from gradfix._interp.expressions import condition
from gradfix._interp.functions import define_function
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call, Execution
from gradfix._interp.values import NONE, Const, Instance, Kind, Stream, Term, Value


def run_block(m: Machine, block: Sequence[ast.stmt]) -> None:
    stretches = m.frame.file.document.repeated
    if (
        not stretches
        or not block
        or any(m.execution.node.lineno in lines and m.execution.start for lines in stretches)
    ):
        _run_each(m, block)
        return
    for lines, group in groupby(
        block, lambda s: next((r for r in stretches if s.lineno in r), None)
    ):
        statements = list(group)
        if lines is None:
            _run_each(m, statements)
        else:
            loops.repeat(m, statements[0], partial(_run_each, m, statements))


def _run_each(m: Machine, block: Sequence[ast.stmt]) -> None:
    around, frame = m.execution, m.frame
    outer = around if around.frame is frame and around.start else None
    for node in block:
        if not m.live:
            break
        runner = _RUNNERS.get(type(node))
        if runner is not None:
            m.execution = execution = Execution(node, frame, outer, m.live, m.trip, m.tick())
            m.executions.append(execution)
            if node not in m.statements_run:
                m.statements_run.add(node)
                m.last_novelty = m.time
            runner(m, node)
            if m.live != execution.guard and m.live:
                m.live = m.widening.within(m.live, execution.guard)
            execution.end = m.time
    m.execution = around


def _expression(m: Machine, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Attribute):
        receiver = m.evaluate(node.value.value)
        m.emit(Kind.DISCARD, node.value, node.value.attr, receiver)
    elif not isinstance(node.value, ast.Constant):
        m.evaluate(node.value)


def _branch(m: Machine, test: int, then: Sequence[ast.stmt], otherwise: Callable[[], None]) -> None:
    before, test = m.live, m.widening.small(test, m.live)
    m.live = holds = m.guards.both(before, test)
    run_block(m, then)
    after_then, fails = m.live, m.guards.without(before, test)
    m.live = fails
    if fails:
        otherwise()
    is_whole = after_then == holds and m.live == fails
    m.live = before if is_whole else m.guards.either(m.live, after_then)


def _if(m: Machine, node: ast.If) -> None:
    is_check = not node.orelse and len(node.body) == 1 and isinstance(node.body[0], ast.Raise)
    if is_check and not m.raised and not _continues_chain(m, node):
        _observe(m, node.test)  # carrying its condition along would only burden every guard
        return
    test = condition(m, node.test)
    is_light = m.guards.size(m.live) < budgets.GUARD_SIZE // 4 and m.is_watching
    for ending, rest, ends in ((node.body, node.orelse, test), (node.orelse, node.body, test ^ 1)):
        if is_light or m.raised or not _only_ends(m, ending):
            continue
        if m.guards.plausible(m.guards.without(m.live, ends)):
            m.widening.note_dead_end(m.guards.both(m.live, ends))
            run_block(m, rest)
            return
    _branch(m, test, node.body, lambda: run_block(m, node.orelse))


def _only_ends(m: Machine, block: Sequence[ast.stmt]) -> bool:
    """Whether all that it does is to complain and raise."""
    return (
        bool(block)
        and isinstance(block[-1], ast.Raise)
        and all(isinstance(statement, ast.Expr | ast.Assign) for statement in block[:-1])
        and all(m.watched.isdisjoint(syntax.called_names(statement)) for statement in block)
    )


def _observe(m: Machine, test: ast.expr) -> None:
    """Run a check for what it does on the way, such as a watched call."""
    if m.is_watching or not m.watched.isdisjoint(syntax.mentioned_names(test)):
        for part in test.values if isinstance(test, ast.BoolOp) else [test]:
            m.evaluate(part.operand if isinstance(part, ast.UnaryOp) else part)


def _continues_chain(m: Machine, node: ast.If) -> bool:
    outer = m.execution.outer
    return outer is not None and getattr(outer.node, "orelse", None) == [node]


def _for(m: Machine, node: ast.For) -> None:
    def body(value: Value) -> None:
        m.assign(node.target, value)
        run_block(m, node.body)

    broke = loops.iterate(m, m.evaluate(node.iter), node, body)
    m.under(broke ^ 1, lambda: run_block(m, node.orelse))


def _while(m: Machine, node: ast.While) -> None:
    ended = FALSE

    def body() -> None:
        nonlocal ended
        test = condition(m, node.test)
        assert m.trip is not None
        if not m.trip.number and test > TRUE:
            m.trip.loop.may_be_empty = True
            test = m.guards.either(test, m.guards.variable(expected=True))
        leaves = m.guards.without(m.live, test)
        ended = m.guards.either(ended, leaves)
        m.exits.broke = m.guards.either(m.exits.broke, leaves)
        m.live = m.guards.both(m.live, test)
        run_block(m, node.body)

    broke = loops.repeat(m, node, body)
    m.under(m.guards.either(ended, broke ^ 1), lambda: run_block(m, node.orelse))


def _with(m: Machine, node: ast.With, position: int = 0) -> None:
    if position == len(node.items):
        run_block(m, node.body)
        return
    item, mode = node.items[position], m.mode
    context = m.evaluate(item.context_expr)

    def inside(value: Value) -> None:
        if item.optional_vars is not None:
            m.assign(item.optional_vars, value)
        _with(m, node, position + 1)

    if isinstance(context, Stream):
        _with_generator(m, context, inside)
    elif isinstance(context, Instance):
        inside(m.call_method(context, "__enter__", Call(item.context_expr, [])))
        left, m.live = m.live, m.execution.guard
        m.call_method(context, "__exit__", Call(item.context_expr, [NONE, NONE, NONE]))
        m.live = left
    else:
        inner = m.library.mode_inside(m, context)
        m.mode = m.mode if inner is None else inner

        def body() -> Value:
            inside(context)
            return NONE

        m.library.surround(m, context, body)
        m.mode = m.mode if inner is None else mode


def _with_generator(m: Machine, context: Stream, inside: Callable[[Value], None]) -> None:
    user = m.frame, m.execution, m.exits, m.on_yield, m.deadline
    before, left, has_yielded = m.live, FALSE, False

    def at_yield(value: Value) -> None:
        nonlocal left, has_yielded
        manager, entered = (m.frame, m.execution, m.exits, m.on_yield, m.deadline), m.live
        m.frame, m.execution, m.exits, m.on_yield, m.deadline = user
        inside(value)
        left, has_yielded, m.live = m.guards.either(left, m.live), True, entered
        m.frame, m.execution, m.exits, m.on_yield, m.deadline = manager

    context.run(at_yield)
    m.live = left if has_yielded else before
    if not has_yielded:
        inside(m.unknown(m.execution.node))


def _try(m: Machine, node: ast.Try) -> None:
    before = m.live
    m.raised.append(FALSE)
    fails_early = m.guards.variable(expected=False) if node.handlers and m.is_watching else FALSE
    run_block(m, node.body)
    raised = m.guards.either(m.raised.pop(), m.guards.both(before, fails_early))
    m.live = m.guards.without(m.live, fails_early)
    for _ in range(len(m.frame.returns) if fails_early else 0):
        guard, value = m.frame.returns.pop(0)
        was_inside = m.guards.implies(guard, before)
        m.frame.returns.append(
            (m.guards.without(guard, fails_early) if was_inside else guard, value)
        )
    run_block(m, node.orelse)
    after = m.live
    for handler in node.handlers:
        is_last = handler is node.handlers[-1]
        m.live = raised if is_last else m.guards.both(raised, m.guards.variable(passing=True))
        raised = m.guards.without(raised, m.live)
        if handler.name and m.live:
            names.store(m, handler.name, m.unknown(node))
        run_block(m, handler.body)
        after = m.guards.either(after, m.live)
    m.live = before
    run_block(m, node.finalbody)
    m.live = m.guards.both(m.live, after)


def _match(m: Machine, node: ast.Match) -> None:
    subject = m.evaluate(node.subject)

    def try_case(index: int) -> None:
        if index < len(node.cases):
            case = node.cases[index]
            test = _matches(m, subject, case.pattern, node)
            if case.guard is not None:
                test = m.guards.both(test, condition(m, case.guard))
            _branch(m, test, case.body, lambda: try_case(index + 1))

    try_case(0)


def _matches(m: Machine, subject: Value, pattern: ast.pattern, node: ast.Match) -> int:
    if isinstance(pattern, ast.MatchValue):
        return conditions.compare(m, ast.Eq(), subject, m.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return conditions.compare(m, ast.Is(), subject, Const(pattern.value))
    if isinstance(pattern, ast.MatchOr):
        holds = FALSE
        for part in pattern.patterns:
            holds = m.guards.either(holds, _matches(m, subject, part, node))
        return holds
    for inner in ast.walk(pattern):
        if isinstance(inner, (ast.MatchAs, ast.MatchStar)) and inner.name:
            names.store(m, inner.name, subject if inner is pattern else m.unknown(node, subject))
    is_wildcard = isinstance(pattern, ast.MatchAs) and pattern.pattern is None
    return TRUE if is_wildcard else conditions.unknown_condition(m, m.identity(subject), pattern)


def _return(m: Machine, node: ast.Return) -> None:
    value = NONE if node.value is None else m.evaluate(node.value)
    m.frame.returns.append((m.live, value))
    m.live = FALSE


def _raise(m: Machine, _: ast.Raise) -> None:
    if m.raised:
        m.raised[-1] = m.guards.either(m.raised[-1], m.live)
    m.end_path()


def _break(m: Machine, _: ast.Break) -> None:
    m.exits.broke, m.live = m.guards.either(m.exits.broke, m.live), FALSE


def _continue(m: Machine, _: ast.Continue) -> None:
    m.exits.continued, m.live = m.guards.either(m.exits.continued, m.live), FALSE


def _redirect(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        scope = m.frame.scope.parent
        while scope is not None and scope.parent is not None:
            if isinstance(node, ast.Nonlocal) and name in scope.cells:
                break
            scope = scope.parent
        if scope is not None:
            m.frame.scope.redirected[name] = scope


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Attribute):
            if isinstance(owner := m.evaluate(target.value), Instance):
                forget(m, owner, [target.attr])
            elif m.library.is_state(target.attr):
                classes.set_attribute(m, owner, target.attr, NONE, target)
        elif isinstance(target, ast.Subscript):
            container = m.evaluate(target.value)
            if isinstance(container, Term):
                continue
            is_whole = isinstance(target.slice, ast.Slice) and not any(
                ast.iter_child_nodes(target.slice)
            )
            given = [] if is_whole else [m.evaluate(target.slice)]
            m.call_method(container, "clear" if is_whole else "pop", Call(target, given))


def _class(m: Machine, node: ast.ClassDef) -> None:
    cls = classes.define_class(m, node)
    names.store(m, node.name, cls)
    for expression in reversed(node.decorator_list):
        if not isinstance(decorator := m.evaluate(expression), Term):
            m.call(decorator, Call(expression, [cls]))


def _assert(m: Machine, node: ast.Assert) -> None:
    if isinstance(node.test, ast.Constant) and not node.test.value:
        m.end_path()
    else:
        _observe(m, node.test)


_RUNNERS: dict[type[ast.stmt], Callable[[Machine, Any], None]] = {
    ast.Expr: _expression,
    ast.Assign: assignments.run_assignment,
    ast.AnnAssign: assignments.run_assignment,
    ast.AugAssign: assignments.run_update,
    ast.If: _if,
    ast.For: _for,
    ast.AsyncFor: _for,
    ast.While: _while,
    ast.With: _with,
    ast.AsyncWith: _with,
    ast.Try: _try,
    ast.TryStar: _try,
    ast.Match: _match,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Break: _break,
    ast.Continue: _continue,
    ast.Global: _redirect,
    ast.Nonlocal: _redirect,
    ast.Delete: _delete,
    ast.Assert: _assert,
    ast.Import: names.run_import,
    ast.ImportFrom: names.run_import,
    ast.FunctionDef: lambda m, node: names.store(m, node.name, define_function(m, node)),
    ast.AsyncFunctionDef: lambda m, node: names.store(m, node.name, define_function(m, node)),
    ast.ClassDef: _class,
}
