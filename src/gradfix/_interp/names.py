"""Variables, imports, and the bodies of modules and classes, which run only as far as needed."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gradfix._interp import syntax
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Exits, Machine
from gradfix._interp.records import Call, Frame
from gradfix._interp.values import Const, Kind, Module, Native, Scope, Term, Value
from gradfix._source.project import Location

if TYPE_CHECKING:
    from gradfix._source.project import SourceFile

_BUILTINS = frozenset(dir(builtins)) | {"xrange", "unicode"}


def load(m: Machine, node: ast.Name) -> Value:
    name = node.id
    scope = m.frame.scope
    if scope.redirected:
        scope = scope.redirected.get(name, scope)
    while True:
        if scope.pending and name in scope.pending:
            _define(m, scope, name)
        if name in scope.cells:
            value = m.read(scope.cells, name, node)
            if value is not None:
                return _resolved(m, scope, name, value) if type(value) is Native else value
            if scope.owner is None:
                return m.unknown(node)  # bound only on other paths
        if scope.parent is None:
            break
        scope = scope.parent
    if (value := _from_stars(m, scope, name, node)) is not None:
        return value
    if name == "__name__":
        return Const("imported")
    if name in _BUILTINS:
        return m.imported(f"builtins.{name}", node)
    if (customary := m.library.customary(name)) is not None:
        if not m.is_identified("free", m.frame.file.path, name):
            m.identify(m.emit(Kind.FREE, node, name), "free", m.frame.file.path, name)
        return m.imported(customary, node)
    return m.identify(m.emit(Kind.FREE, node, name), "free", m.frame.file.path, name)


def read(m: Machine, scope: Scope, name: str) -> Value | None:
    if scope.pending and name in scope.pending:
        _define(m, scope, name)
    if name not in scope.cells:
        return None
    value = m.read(scope.cells, name)
    return _resolved(m, scope, name, value) if type(value) is Native else value


def _resolved(m: Machine, scope: Scope, name: str, value: Native) -> Value:
    """An import is carried out when its name is first read."""
    if value.name != "import":
        return value
    binding = scope.cells[name]
    binding.value = m.unknown(m.execution.node)  # what an import cycle sees
    binding.value = value.run(Call(m.execution.node, []))
    return binding.value


def store(m: Machine, name: str, value: Value, target: ast.expr | None = None) -> None:
    scope = m.frame.scope
    if name in scope.redirected:
        scope = scope.redirected[name]
        if scope.pending and name in scope.pending:
            _define(m, scope, name)
        m.note_store(0, m.write(scope.cells, name, value, scope.guard, target))
    else:
        m.write(scope.cells, name, value, scope.guard, target)


@contextmanager
def _aside(m: Machine, scope: Scope) -> Iterator[None]:
    """Run in a module's or class's body, as if before the program began."""
    saved = m.frame, m.live, m.mode, m.trip, m.exits, m.raised, m.execution
    m.frame = Frame(scope.file, scope, m.time, depth=m.frame.depth + 1)
    m.live, m.mode, m.trip, m.exits, m.raised = TRUE, TRUE, None, Exits(), []
    try:
        yield
    finally:
        m.frame, m.live, m.mode, m.trip, m.exits, m.raised, m.execution = saved


def _define(m: Machine, scope: Scope, name: str) -> None:
    assert scope.pending is not None
    statements = scope.pending.pop(name)
    with _aside(m, scope):
        for statement in statements:
            if syntax.is_main_guard(statement) or isinstance(statement, (ast.For, ast.While)):
                if name not in scope.cells and name != "*":
                    store(m, name, m.emit(Kind.FOREIGN, statement, name))
                continue
            for other in list(scope.pending) if _binds_several(statement) else ():
                if statement in scope.pending[other]:
                    scope.pending[other] = [s for s in scope.pending[other] if s is not statement]
            m.run_block([statement])
            m.live = TRUE
        if scope.owner is None:
            for entrant in syntax.registered_in(scope.file.tree).get(name, ()):
                read(m, scope, entrant)
        if scope.owner is None and name in scope.file.rebound_globals:
            store(m, name, m.emit(Kind.FOREIGN, statements[0], name))


def _binds_several(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return len(statement.targets) > 1 or not isinstance(statement.targets[0], ast.Name)
    return isinstance(statement, (ast.If, ast.Try, ast.With))


def _from_stars(m: Machine, scope: Scope, name: str, node: ast.expr | ast.stmt) -> Value | None:
    if scope.pending is not None and "*" in scope.pending:
        _define(m, scope, "*")
    stars, scope.stars = scope.stars, []  # emptied meanwhile, since star imports may form a cycle
    try:
        for source in reversed(stars):
            if isinstance(source, Module) and (found := member(m, source, name, node)) is not None:
                return found
            if isinstance(source, Term) and m.library.exports(source.name, name):
                return m.imported(f"{source.name}.{name}", node)
    finally:
        scope.stars = stars
    return None


def module_scope(file: SourceFile, *, is_lazy: bool = True) -> Scope:
    pending = dict(syntax.definitions(file.tree)) if is_lazy else None
    return Scope(file, None, TRUE, pending=pending)


def module_at(m: Machine, location: Location) -> Module:
    return m.modules.setdefault(location, Module(location))


def member(m: Machine, module: Module, name: str, node: ast.expr | ast.stmt) -> Value | None:
    location = module.location
    assert isinstance(location, Location)
    if module.scope is None and location.file and (file := m.project.parsed(location.file)):
        module.scope = module_scope(file)
    inner = m.project.submodule(location, name)
    if module.scope is not None:
        value = read(m, module.scope, name)
        is_cycle = isinstance(value, Term) and value.kind is Kind.UNKNOWN and inner is not None
        if value is not None and not is_cycle:
            return value
    if inner is not None:
        return module_at(m, inner)
    return None if module.scope is None else _from_stars(m, module.scope, name, node)


def find_module(m: Machine, file: SourceFile, name: str, level: int, node: ast.stmt) -> Value:
    if level or not m.library.owns(name):
        location = m.project.resolve(file.path, name, level)
        if location is not None:
            return module_at(m, location)
    return m.imported("." * level + name, node)


def run_import(m: Machine, node: ast.Import | ast.ImportFrom) -> None:
    for alias in node.names:
        if isinstance(node, ast.ImportFrom) and alias.name == "*":
            source = find_module(m, m.frame.file, node.module or "", node.level, node)
            m.frame.scope.stars.append(source)
            continue
        scope, name = m.frame.scope, alias.asname or alias.name.partition(".")[0]
        is_fallback = name in scope.cells and not m.guards.plausible(m.live)
        if not is_fallback:
            # Unconditional, so that no choice ever holds an import that has not been resolved.
            m.write(scope.cells, name, _deferred(m, node, alias), m.live)


def _deferred(m: Machine, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Native:
    file = m.frame.file

    def resolve(_: Call) -> Value:
        live, m.live = m.live, TRUE
        if isinstance(node, ast.Import):
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            value = find_module(m, file, name, 0, node)
        else:
            source = find_module(m, file, node.module or "", node.level, node)
            value = m.attribute(source, alias.name, node)
        m.live = live
        return value

    return Native(resolve, "import")
