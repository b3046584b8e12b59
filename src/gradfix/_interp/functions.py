"""Defining the project's functions, and following calls into them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from gradfix._interp import budgets, syntax
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Exits, Machine
from gradfix._interp.records import Call, Frame
from gradfix._interp.values import (
    NONE,
    Bound,
    Const,
    Function,
    Instance,
    Kind,
    Scope,
    Seq,
    Stream,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
)

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def define_function(m: Machine, node: Definition) -> Value:
    scope = m.frame.scope
    function = Function(node, (scope.parent or scope) if scope.owner else scope, scope.owner)
    if scope.owner is None and m.frame.function is not None:
        function.owner = m.frame.function.owner
    for name, default in syntax.defaults(node).items():
        if scope.parent is not None and scope.owner is None and isinstance(default, ast.Name):
            function.defaults[name] = m.evaluate(default)  # as in `lambda i=i: ...`
    result: Value = function
    for decorator in reversed(getattr(node, "decorator_list", ())):
        if syntax.last_name(decorator) in ("setter", "deleter"):
            getter = m.evaluate(decorator.value)
            is_setter = decorator.attr == "setter"
            return (
                replace(getter, setter=function)
                if is_setter and isinstance(getter, Function)
                else getter
            )
        result = _decorate(m, result, m.evaluate(decorator), decorator)
    return result


def _decorate(m: Machine, function: Value, decorator: Value, node: ast.expr) -> Value:
    if not isinstance(decorator, Term):
        result = m.call(decorator, Call(node, [function]))
        options = [option for _, option in options_of(result)]
        if options and len({getattr(option, "node", option) for option in options}) == 1:
            result = options[-1]  # as for `inference_mode if is_new else no_grad`
        return result if isinstance(result, (Function, Bound)) else function
    if not isinstance(function, Function):
        return function
    name = (dotted_name(decorator) or dotted_name(decorator.receiver)).rpartition(".")[2]
    match name:
        case "staticmethod":
            return replace(function, style="static")
        case "classmethod":
            return replace(function, style="class")
        case "property":
            return replace(function, style="property")
        case "contextmanager":
            return replace(function, style="context")
        case "singledispatch" | "singledispatchmethod":
            return replace(function, style="dispatched")
        case "cached_property":
            return replace(function, style="property", contexts=(*function.contexts, decorator))
    return replace(function, contexts=(*function.contexts, decorator))


def call_function(m: Machine, function: Function, call: Call) -> Value:
    node = function.node
    if function.style == "dispatched" or node in m.too_long or _is_over_budget(m, function):
        if m.watches(function):
            m.gap = m.gap or m.gap_here(f"a call of `{function.name}` is nested too deeply")
        return m.emit_call(Kind.SKIPPED, function.name, None, call)
    if isinstance(node, ast.Lambda) or not syntax.is_generator(node):
        run = partial(_run, m, function, call, None)
        make = m.library.watched_call if m.watches(function) else m.library.side_call
        return make(m, function, call, run)

    def produce(consume: Callable[[Value], None]) -> None:
        _run(m, function, call, consume)

    return Stream(produce, is_context=function.style == "context", made_by=(function, call))


def _is_over_budget(m: Machine, function: Function) -> bool:
    if m.frame.depth > budgets.CALL_DEPTH:
        return True
    if m.is_overdue and not m.watches(function):
        return True
    if m.is_idle and not m.watches(function) and not m.library.may_steer(function):
        return True
    node = function.node
    repeats = sum(1 for f in m.frame.stack() if f.function is not None and f.function.node is node)
    return repeats > (
        budgets.RECURSION_WITH_SETTINGS if m.facts and not m.milestones else budgets.RECURSION
    )


@contextmanager
def object_frame(m: Machine, callee: Value, call: Call) -> Iterator[Frame]:
    """Record that the library runs `callee`, such as a network, for this call."""
    outer = m.frame
    frame = Frame(
        outer.file, outer.scope, m.tick(), outer, m.execution, call, None, callee, depth=outer.depth
    )
    m.frame = frame
    m.frames.append(frame)
    try:
        yield frame
    finally:
        frame.end = m.tick()
        m.frame = outer


def _run(
    m: Machine,
    function: Function,
    call: Call,
    consume: Callable[[Value], None] | None,
) -> Value:
    outer, entered, mode = m.frame, m.live, m.mode
    scope = Scope(function.scope.file, function.scope, entered)
    frame = Frame(
        scope.file, scope, m.tick(), outer, m.execution, call, function, depth=outer.depth + 1
    )
    saved = m.execution, m.exits, m.on_yield, m.deadline
    m.frames.append(frame)
    m.frame, m.exits, m.on_yield = frame, Exits(), consume
    idle_since = m.idle_since
    if m.watches(function) or (m.deadline is None and _sets_up_watched(m, function, call)):
        m.deadline = m.idle_since = None
        m.patience = m.patience and m.time + 2 * budgets.PATIENCE  # it does lead somewhere
    elif m.deadline is None and consume is None:
        m.deadline = m.time + budgets.STEPS_PER_SIDE_CALL
        m.guard_deadline = m.guards.effort + budgets.GUARD_STEPS_PER_SIDE_CALL
        m.idle_since = m.time if m.trip and syntax.is_discarded(call.node, saved[0].node) else None
    bind_parameters(m, function, call)
    inner_modes = [m.library.mode_inside(m, context) for context in function.contexts]
    m.mode = next((inner for inner in inner_modes if inner is not None), mode)
    body: Callable[[], Value] = partial(_run_body, m, function.node, entered)
    for context in function.contexts:
        body = partial(m.library.surround, m, context, body)
    result = body()
    if any(inner is not None for inner in inner_modes):
        m.mode = mode
    if any("cache" in (dotted_name(c) or dotted_name(getattr(c, "receiver", None)))
           for c in function.contexts):  # fmt: skip
        m.emit(Kind.ESCAPE, call.node, args=[result])
    if saved[3] is None and m.is_overdue and function.name != "__init__":
        m.too_long.add(function.node)
    if m.deadline != saved[3]:
        m.idle_since = idle_since
    frame.result, frame.end, m.frame = result, m.tick(), outer
    m.execution, m.exits, m.on_yield, m.deadline = saved
    return result


def _sets_up_watched(m: Machine, function: Function, call: Call) -> bool:
    """In a trainer's constructor each network gets its own budget, and so does the optimizer."""
    made = call.argument(0) if function.name == "__init__" else None
    return isinstance(made, Instance) and any(
        m.watches_name(ancestor.scope.file.path, name)
        for ancestor in made.cls.ancestors
        if ancestor.node and ancestor.scope
        for name in m.watched.intersection(syntax.definitions(ancestor.node))
    )


def _run_body(m: Machine, node: Definition, entered: int) -> Value:
    if isinstance(node, ast.Lambda):
        return m.evaluate(node.body)
    ends, milestones = m.ends, m.milestones
    m.run_block(node.body)
    returns = [*m.frame.returns, (m.live, NONE)]
    if m.ends == ends and m.on_yield is None:
        m.live = entered
        return m.choose(returns)
    for guard, _ in m.frame.returns:
        m.live = m.guards.either(m.live, guard)
    if not m.live:
        m.live = entered  # it always raises: an abstract method, or a check that is not understood
        return m.emit_call(Kind.SKIPPED, "", None, m.frame.call or Call(m.execution.node, []))
    result = m.choose(returns)
    is_worth_keeping = m.raised and m.guards.size(m.live) <= budgets.GUARD_SIZE
    if m.on_yield is None and m.milestones == milestones and not is_worth_keeping:
        m.resume(entered)
        m.ends = ends
    return result


def bind_parameters(m: Machine, function: Function, call: Call) -> None:
    arguments, scope = function.node.args, m.frame.scope
    positional = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
    values = dict(zip(positional, call.args, strict=False))
    keywords = dict(call.kwargs)
    for parameter in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs):
        name = parameter.arg
        value = (
            values.get(name) or keywords.pop(name, None) or _absent(m, function, parameter, call)
        )
        m.write(scope.cells, name, value, scope.guard)
    if arguments.vararg is not None:
        rest = Seq.of(*call.args[len(positional) :])
        rest.is_exact = not call.is_open
        m.write(scope.cells, arguments.vararg.arg, rest, scope.guard)
    if arguments.kwarg is not None:
        table = Table(m.time, is_exact=not call.is_open)
        for name, value in keywords.items():
            table.keys["constant", name] = Const(name)
            m.write(table.cells, ("constant", name), value, m.live)
        m.write(scope.cells, arguments.kwarg.arg, table, scope.guard)


def _absent(m: Machine, function: Function, parameter: ast.arg, call: Call) -> Value:
    name, default = parameter.arg, syntax.defaults(function.node).get(parameter.arg)
    is_kept = call.keeps_objects and isinstance(default, ast.Call)
    if default is None or (call.is_open and not is_kept):
        annotation = parameter.annotation
        is_plain = annotation is not None and syntax.is_path(annotation)
        declared = [m.evaluate(annotation)] if annotation and is_plain else []
        if declared and (example := m.library.example_of(m, declared[0], function)):
            return example
        hidden = [v for v in call.args if isinstance(v, Term) and v.name == "*"]
        return m.emit(Kind.FOREIGN, function.node, name, args=[*declared, *hidden])
    if name not in function.defaults:
        scope, live = m.frame.scope, m.live
        m.frame.scope, m.live = function.scope, TRUE
        value = m.evaluate(default)
        m.frame.scope, m.live = scope, live
        function.defaults[name] = Const(value.value, True) if isinstance(value, Const) else value
    return function.defaults[name]


def is_watched_callable(m: Machine, value: Value) -> bool:
    while isinstance(value, Bound):
        value = value.function
    if not isinstance(value, Function):
        return False
    if isinstance(value.node, ast.Lambda):
        return not m.watched.isdisjoint(syntax.called_names(value.node))
    return m.watches(value)


def receiver_of(frame: Frame) -> Value | None:
    """The `self` of the method that runs in this frame."""
    first = frame.call.args[0] if frame.call and frame.call.args else None
    return (
        first if frame.function and frame.function.owner and isinstance(first, Instance) else None
    )
