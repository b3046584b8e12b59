"""Starts a run: at a script's first line, or at a function or method whose callers are unseen."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from gradfix._interp import budgets, classes, loops, names, syntax
from gradfix._interp.facts import Facts
from gradfix._interp.functions import define_function
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call, Execution, Watched
from gradfix._interp.values import NONE, Class, Const, Function, Instance, Kind, Term, Value
from gradfix._source.project import Location

Method = ast.FunctionDef | ast.AsyncFunctionDef
_STEPS_WORTH_REPEATING = 8_000


@dataclass(frozen=True, order=True)
class Entry:
    path: Path
    watched: Watched = field(compare=False)
    owner: str = ""  # the class
    function: str = ""  # empty for the module's body
    is_mere_caller: bool = False  # it holds no call of interest itself
    is_sole: bool = False  # the one watched method of its class, which the project calls
    is_as_if_trained: bool = False  # a method that the library is to treat as its callers might
    is_observed: bool = False  # a run of the program began here
    facts: Facts | None = field(default=None, compare=False)
    # Lines on which an observed entry has the last word, where this one would have to guess.
    settled: frozenset[tuple[Path, int]] = field(default=frozenset(), compare=False)


def run_entry(m: Machine, entry: Entry) -> None:
    file = m.frame.file
    m.frame.scope = scope = names.module_scope(file, is_lazy=bool(entry.function))
    if not entry.function:
        names.store(m, "__name__", Const("__main__"))
        m.run_block(file.tree.body)
        return
    _be_patient(m, entry)
    folder = str(file.path.parent) if file.path.name == "__init__.py" else None
    names.module_at(m, Location(file.path, folder)).scope = scope
    node = _definition(file.tree.body, entry.owner or entry.function)
    if isinstance(node, ast.ClassDef):
        method = _definition(node.body, entry.function)
        cls = names.read(m, scope, entry.owner)
        m.execution = Execution(method or node, m.frame, None, TRUE, None, 0)
        is_same = isinstance(cls, Class) and cls.node is node
        _run_method(
            m, cls if isinstance(cls, Class) and is_same else classes.define_class(m, node), entry
        )
    elif isinstance(node, syntax.FUNCTIONS):
        m.execution = Execution(node, m.frame, None, TRUE, None, 0)
        _call(m, define_function(m, node))
    m.live = TRUE
    for binding in list(scope.cells.values()):
        if binding.by.frame.function is not None:
            _escape(m, binding.value)


def _be_patient(m: Machine, entry: Entry) -> None:
    m.patience = m.time + budgets.PATIENCE if entry.is_mere_caller and not m.milestones else None


def _definition(block: list[ast.stmt], name: str) -> ast.stmt | None:
    found = [s for s in syntax.statements_in(block) if getattr(s, "name", None) == name]
    return found[-1] if found else None


def _escape(m: Machine, value: Value) -> None:
    m.emit(Kind.ESCAPE, m.execution.node, args=[m.snapshot(value, m.execution.node)])


def _open_call(m: Machine) -> Call:
    return Call(m.execution.node, [], is_open=True)


def _call(m: Machine, callee: Value) -> None:
    result = m.call(callee, _open_call(m))
    _escape(m, result)


def _run_method(m: Machine, cls: Class, entry: Entry) -> None:
    node, member = m.execution.node, classes.class_member(m, cls, entry.function)
    if isinstance(member, Function) and member.style in ("static", "class"):
        if not entry.is_as_if_trained:
            _call(m, m.attribute(cls, entry.function, node))
        return
    is_trainer = entry.function in m.watched and not entry.is_as_if_trained
    if is_trainer:
        m.patience = None  # a trainer may take long to set up
    making = Call(node, [], is_open=True, keeps_objects=entry.is_as_if_trained)
    instance = classes.made_in_full(m, cls, making)
    m.live = TRUE
    if entry.is_as_if_trained:
        m.library.suppose_trained(m, instance, _open_call(m))
        return
    for name in _setup_methods(m, instance, entry.function):
        m.library.suppose_called(m, instance, methods_of(cls)[name])
        m.call_method(instance, name, _open_call(m))
        m.live = TRUE

    if is_trainer:
        _be_patient(m, entry)

    def once() -> None:
        start, milestones = m.time, m.milestones
        _call(m, m.attribute(instance, entry.function, node))
        is_dear = m.time - start > _STEPS_WORTH_REPEATING
        if m.milestones == milestones or is_dear or not entry.is_sole:
            m.exits.broke, m.live = m.live, FALSE

    is_driven = m.library.drive(m, instance, entry.function, _open_call(m))
    if not is_driven and entry.function != "__init__":
        first = len(m.log)
        loops.repeat(m, node, once)
        trip = next((term.trip for term in m.log[first:] if term.trip), None)
        m.assumed_loop = list(trip.stack())[-1].loop if trip else None
    if not is_driven and not entry.is_sole:
        m.live = TRUE
        for key in list(instance.cells):
            _escape(m, m.read(instance.cells, key) or NONE)


def methods_of(cls: Class) -> dict[str, Method]:
    return {
        statement.name: statement
        for ancestor in reversed(cls.ancestors)
        for statement in (ancestor.node.body if ancestor.node else ())
        if isinstance(statement, syntax.FUNCTIONS)
    }


def _setup_methods(m: Machine, instance: Instance, target: str) -> Iterator[str]:
    """Methods that nothing in the class calls, and that fill fields which the target needs."""
    methods = methods_of(instance.cls)
    reached = syntax.reachable_methods(methods, [target])
    needed = {name for method in reached for name in syntax.own_fields(methods[method])[0]}

    def is_unset(name: str) -> bool:
        value = m.read(instance.cells, name)
        return name not in methods and (value is None or getattr(value, "value", 0) is None)

    if not any(map(is_unset, needed)):
        return
    called = {name for method in methods.values() for name in syntax.own_fields(method)[0]}
    for name in methods:
        if name in called or name in reached or name.startswith("__"):
            continue
        parts = [methods[method] for method in syntax.reachable_methods(methods, [name])]
        written = {field for part in parts for field in syntax.own_fields(part)[1]}
        if name in m.watched:  # it may only make the function that the target calls
            written = {field for part in parts for field in syntax.stored_closures(part)}
        if m.library.may_set_up(name) and any(map(is_unset, written & needed)):
            yield name


def is_assumed(m: Machine, earlier: Term, later: Term) -> bool:
    """Whether only the assumption that a method is called again puts one after the other."""
    if m.assumed_loop is None:
        return False
    trips = [list(term.trip.stack())[-1] for term in (earlier, later) if term.trip]
    return len(trips) == 2 and trips[0] is not trips[1] and trips[0].loop is m.assumed_loop
