"""Sends a call to the project's code, a model of Python's own, the library, or the log."""

from __future__ import annotations

import ast

from gradfix._interp import classes, loops, resuming, standard, syntax
from gradfix._interp.container_methods import sequence_method, spread, string_method, table_method
from gradfix._interp.containers import present, table_items, unwrapped
from gradfix._interp.functions import call_function, is_watched_callable
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    IMMUTABLE,
    NONE,
    Bound,
    Choice,
    Class,
    Const,
    Function,
    Instance,
    Kind,
    Native,
    Seq,
    Stream,
    Super,
    Table,
    Term,
    Value,
)

_PURE_METHODS = frozenset({"lower", "upper", "startswith", "endswith", "get"})


def evaluate_call(m: Machine, node: ast.Call) -> Value:
    function = node.func
    if type(function) is not ast.Attribute:
        return call_value(m, m.evaluate(function), _arguments(m, node, []))
    receiver, name = m.evaluate(function.value), function.attr
    is_name = type(receiver) is Term and receiver.kind is Kind.IMPORT
    call = _arguments(m, node, [] if is_name else [(function.value, receiver)])
    if name in m.library.direct_methods:
        return m.library.direct_call(m, receiver, name, call)
    return call_method(m, receiver, name, call)


def _arguments(m: Machine, node: ast.Call, operands: list[tuple[ast.expr, Value]]) -> Call:
    call = Call(node, [], {}, operands)
    for argument in node.args:
        if type(argument) is not ast.Starred:
            value = m.evaluate(argument)
            operands.append((argument, value))
            call.args.append(value)
            continue
        value = m.evaluate(argument.value)
        operands.append((argument.value, value))
        items = m.collect(value, argument.value)
        values = present(m, items) if isinstance(items, Seq) else None
        call.args += [spread(m, items, call)] if values is None else values
        call.is_open |= values is None or (isinstance(items, Seq) and not items.is_exact)
    for keyword in node.keywords:
        value = m.evaluate(keyword.value)
        operands.append((keyword.value, value))
        if keyword.arg is not None:
            call.kwargs[keyword.arg] = value
        elif isinstance(table := unwrapped(value), Table):
            for _, key, item in table_items(m, table):
                call.kwargs[str(key.value) if isinstance(key, Const) else "**"] = item
            call.is_open |= not table.is_exact or "**" in call.kwargs
        else:
            call.kwargs["**"], call.is_open = value, True
    return call


def call_value(m: Machine, callee: Value, call: Call) -> Value:
    if not m.live:
        return m.unknown(call.node)
    if isinstance(callee, Term):
        result = standard.call(m, callee, call) if callee.kind is Kind.IMPORT else None
        return result or m.library.call(m, callee, call) or _outside(m, Kind.CALL, "", callee, call)
    if isinstance(callee, Bound):
        args, kwargs = [*callee.args, *call.args], {**callee.kwargs, **call.kwargs}
        full = Call(call.node, args, kwargs, call.operands, call.is_open, call.keeps_objects)
        return call_value(m, callee.function, full)
    if isinstance(callee, Function):
        return call_function(m, callee, call)
    if isinstance(callee, Native):
        return callee.run(call)
    if isinstance(callee, Instance):
        return call_method(m, callee, "__call__", call)
    if isinstance(callee, Class):
        return classes.instantiate(m, callee, call)
    if isinstance(callee, Choice):
        return m.each(classes.without_none(m, callee), lambda option: call_value(m, option, call))
    return m.emit_call(Kind.SKIPPED, "", None, call)


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    if isinstance(receiver, Term):
        return _call_unknown_method(m, receiver, name, call)
    if isinstance(receiver, Choice):
        receiver = classes.without_none(m, receiver)
        assert isinstance(receiver, Choice)
        is_opaque = all(
            isinstance(option, Term) and option.kind is not Kind.IMPORT
            for _, option in receiver.options
        )
        if not is_opaque or not receiver.options or m.library.keeps_choices(name):
            return m.each(receiver, lambda option: call_method(m, option, name, call))
        return _call_unknown_method(m, receiver, name, call)
    result = None
    if isinstance(receiver, Seq):
        result = sequence_method(m, receiver, name, call)
    elif isinstance(receiver, Table):
        result = table_method(m, receiver, name, call)
    elif isinstance(receiver, Stream) and name in ("send", "__next__"):
        result = resuming.resume(m, receiver, call, call.argument(0) or NONE)
    elif isinstance(receiver, Const) and isinstance(receiver.value, str):
        result = string_method(m, receiver, name, call)
    if result is not None:
        return result
    node = call.node.func if isinstance(call.node, ast.Call) else call.node
    member = classes.find_attribute(m, receiver, name, node)
    if member is not None:
        if isinstance(receiver, Instance) and classes.is_only_field(receiver, name):
            m.note_missing(receiver.cells[name], node)
        return call_value(m, member, call)
    owner = receiver.receiver if isinstance(receiver, Super) else receiver
    if isinstance(owner, Instance):
        return _call_unknown_method(m, owner.shadow, name, call)
    return m.library.method(m, receiver, name, call) or _outside(m, Kind.METHOD, name, owner, call)


def _call_unknown_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    if isinstance(receiver, Term):
        if receiver.kind is Kind.IMPORT:
            return call_value(m, m.imported(f"{receiver.name}.{name}", call.node), call)
        if m.term_cells and name in m.term_cells.get(receiver.origin, ()):
            return call_value(m, m.attribute(receiver, name, call.node), call)
    result = m.library.method(m, receiver, name, call)
    if result is not None:
        return result
    term = _outside(m, Kind.METHOD, name, receiver, call)
    if call.args and (name in _PURE_METHODS or name in m.library.pure_methods):
        m.identify(term, name, m.identity(receiver), *map(m.identity, call.args))
    return term


def _outside(m: Machine, kind: Kind, name: str, receiver: Value, call: Call) -> Term:
    if m.registries and m.trip and not m.gap and _is_registered(m, receiver):
        m.gap = m.gap_here("it calls code that has registered itself")
    given = (*call.args, *call.kwargs.values())
    if IMMUTABLE.issuperset(map(type, given)):
        return m.emit_call(kind, name, receiver, call)
    for value in given:
        if isinstance(value, (Function, Bound)) and is_watched_callable(m, value):
            run_callback(m, value, call)
        elif isinstance(value, Function):
            _escape_closure(m, value, call)
    if any(isinstance(value, (Instance, Choice)) for value in given):
        args = [m.library.exposed(m, value, call) for value in call.args]
        kwargs = {key: m.library.exposed(m, value, call) for key, value in call.kwargs.items()}
        call = Call(call.node, args, kwargs, call.operands)
    return m.emit_call(kind, name, receiver, call)


def _is_registered(m: Machine, value: Value | None) -> bool:
    """An entry of a registry, or an object that one has made; not what that object computes."""
    calls = 0
    while isinstance(value, Term) and calls < 2:
        calls += value.kind is Kind.CALL
        value = value.receiver
        if value in m.registries:
            return True
    return False


def _escape_closure(m: Machine, function: Function, call: Call) -> None:
    own = {parameter.arg for parameter in function.node.args.args}
    cells = function.scope.cells
    held = [
        cells[name].value
        for name in sorted(syntax.loaded_names(function.node) - own)
        if name in cells
    ]
    m.emit(
        Kind.ESCAPE,
        call.node,
        args=[m.snapshot(v, call.node) for v in held if not isinstance(v, Stream)],
    )


def run_callback(m: Machine, callback: Value, call: Call) -> None:
    """Code that cannot be seen calls this function, perhaps often, and keeps what it returns."""

    def once() -> None:
        result = call_value(m, callback, Call(call.node, [], is_open=True))
        m.emit(Kind.ESCAPE, call.node, args=[m.snapshot(result, call.node)])

    takes_arguments = not isinstance(callback, Function) or bool(callback.node.args.args)
    if takes_arguments and m.trip is None:
        once()
    else:
        loops.repeat(m, call.node, once)
