"""Questions that the text alone answers. Answers are kept on the node, so they die with it."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMPOUND = {ast.If, ast.Match, ast.For, ast.AsyncFor, ast.While}
_COMPOUND |= {ast.With, ast.AsyncWith, ast.Try, ast.TryStar}
_Node = TypeVar("_Node", bound=ast.AST)
_Answer = TypeVar("_Answer")


def remembered(question: Callable[[_Node], _Answer]) -> Callable[[_Node], _Answer]:
    slot = f"_gradfix_{question.__name__}"

    @functools.wraps(question)
    def ask(node: _Node) -> _Answer:
        answers: dict[str, _Answer] = node.__dict__
        if slot not in answers:
            answers[slot] = question(node)
        return answers[slot]

    return ask


def blocks_of(statement: ast.AST) -> Iterator[list[ast.stmt]]:
    for name in ("body", "orelse", "finalbody"):
        block = getattr(statement, name, None)
        if block and isinstance(block, list):
            yield block
    for clause in getattr(statement, "handlers", None) or getattr(statement, "cases", ()):
        yield clause.body


def statements_in(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """All statements at any depth, but not inside functions and classes."""
    for statement in block:
        yield statement
        if type(statement) in _COMPOUND:
            for inner in blocks_of(statement):
                yield from statements_in(inner)


def scope_at(
    block: Sequence[ast.stmt], line: int
) -> ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | None:
    """The outermost function or class in this block that holds the line."""
    around = [s for s in block if s.lineno <= line <= (s.end_lineno or 0)]
    scopes = (s for s in statements_in(around) if isinstance(s, (*FUNCTIONS, ast.ClassDef)))
    return next((s for s in scopes if s.lineno <= line <= (s.end_lineno or 0)), None)


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def root_name(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def is_path(node: ast.expr) -> bool:
    """Whether this is a name or a chain of attributes, so that reading it does nothing."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def is_discarded(expression: ast.AST, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and statement.value is expression


def is_main_guard(statement: ast.stmt) -> bool:
    test = statement.test if isinstance(statement, ast.If) else None
    return isinstance(test, ast.Compare) and last_name(test.left) == "__name__"


def walk(root: ast.AST) -> list[ast.AST]:
    """Like `ast.walk`, but cheaper, since it leaves out operators and contexts."""
    nodes = [root]
    for node in nodes:
        for name in _child_fields(node._fields):
            child = getattr(node, name)
            if isinstance(child, list):
                nodes += [item for item in child if isinstance(item, ast.AST)]
            elif isinstance(child, ast.AST):
                nodes.append(child)
    return nodes


@functools.cache
def _child_fields(fields: tuple[str, ...]) -> tuple[str, ...]:
    leaves = ("ctx", "op", "ops", "id", "attr", "arg", "kind", "type_comment")
    return tuple(name for name in fields if name not in leaves)


@remembered
def called_names(node: ast.AST) -> frozenset[str]:
    return frozenset(last_name(n.func) for n in walk(node) if isinstance(n, ast.Call))


@remembered
def mentioned_names(node: ast.AST) -> frozenset[str]:
    return frozenset(map(last_name, walk(node)))


@remembered
def loaded_names(node: ast.AST) -> frozenset[str]:
    names = (n for n in walk(node) if isinstance(n, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Load))


@remembered
def nested_functions(owner: ast.AST) -> list[ast.FunctionDef | ast.AsyncFunctionDef]:
    """Those inside a function or, for a module, those inside its compound statements."""
    found = [s for s in statements_in(getattr(owner, "body", ())) if isinstance(s, FUNCTIONS)]
    if isinstance(owner, ast.Module):
        return [function for function in found if function not in owner.body]
    return [node for node in walk(owner)[1:] if isinstance(node, FUNCTIONS)]


@remembered
def stored_closures(method: ast.FunctionDef | ast.AsyncFunctionDef) -> dict[str, set[str]]:
    """The fields to which it gives a function of its own, each with the functions' names."""
    nested = {function.name for function in nested_functions(method)}
    found: dict[str, set[str]] = {}
    for statement in statements_in(method.body) if nested else ():
        match statement:
            case ast.Assign([ast.Attribute(attr=name)], value) if nested & loaded_names(value):
                found.setdefault(name, set()).update(nested & loaded_names(value))
    return found


@remembered
def is_generator(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    values = (getattr(statement, "value", None) for statement in statements_in(function.body))
    return any(isinstance(value, (ast.Yield, ast.YieldFrom)) for value in values)


@remembered
def defaults(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> dict[str, ast.expr]:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    pairs = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}


@remembered
def updates_itself(statement: ast.Assign) -> bool:
    """Whether this is `x = x + 1` or the like."""
    if not isinstance(statement.value, ast.BinOp):
        return False
    name = last_name(statement.targets[0])
    return any(last_name(node) == name for node in walk(statement.value))


@remembered
def indexed_by_target(loop: ast.For | ast.AsyncFor) -> Sequence[ast.expr]:
    """The `xs` of every `xs[i]` that a loop over `i` reads."""
    index = last_name(loop.target)
    return [
        node.value
        for node in walk(loop)
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load)
        if isinstance(node.slice, ast.Name) and node.slice.id == index and is_path(node.value)
    ]


def target_names(target: ast.expr) -> Iterator[str]:
    if isinstance(target, (ast.Tuple, ast.List)):
        for element in target.elts:
            yield from target_names(element)
    elif isinstance(target, ast.Starred):
        yield from target_names(target.value)
    elif name := root_name(target):
        yield name


def defined_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        yield statement.name
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (alias.asname or alias.name.partition(".")[0] for alias in statement.names)
    elif isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from target_names(target)
    elif isinstance(statement, (ast.AugAssign, ast.AnnAssign, ast.For)):
        yield from target_names(statement.target)
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        function = statement.value.func
        if isinstance(function, ast.Attribute) and function.attr in ("append", "extend", "update"):
            yield root_name(function)


@remembered
def definitions(owner: ast.Module | ast.ClassDef) -> dict[str, list[ast.stmt]]:
    """For each name, the statements of this body that give it its value. `*` lists star imports."""
    found: dict[str, list[ast.stmt]] = {}
    for outer in owner.body:
        for statement in statements_in([outer]):
            for name in defined_names(statement):
                if outer not in found.setdefault(name, [])[-1:]:
                    found[name].append(outer)
    return found


@remembered
def registered_in(module: ast.Module) -> dict[str, list[str]]:
    """For each variable, the definitions with a decorator of this module that mentions it."""
    found: dict[str, list[str]] = {}
    defined = definitions(module)
    for entrant in (s for s in module.body if isinstance(s, (*FUNCTIONS, ast.ClassDef))):
        for decorator in entrant.decorator_list:
            makers = defined.get(root_name(getattr(decorator, "func", decorator)), ())
            for name in {n for m in makers if isinstance(m, FUNCTIONS) for n in loaded_names(m)}:
                if all(isinstance(s, ast.Assign | ast.AnnAssign) for s in defined.get(name, ())):
                    found.setdefault(name, []).append(entrant.name)
    return found


@remembered
def own_fields(method: ast.FunctionDef | ast.AsyncFunctionDef) -> tuple[set[str], set[str]]:
    """The attributes of `self` that a method reads, and those that it writes."""
    parameters = [*method.args.posonlyargs, *method.args.args]
    read: set[str] = set()
    written: set[str] = set()
    for node in walk(method) if parameters else ():
        if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == parameters[0].arg:
            (read if isinstance(node.ctx, ast.Load) else written).add(node.attr)
    return read, written


def reachable_methods(
    methods: Mapping[str, ast.FunctionDef | ast.AsyncFunctionDef], starts: Sequence[str]
) -> set[str]:
    reached: set[str] = set()
    waiting = list(starts)
    while waiting:
        name = waiting.pop()
        if name in methods and name not in reached:
            reached.add(name)
            waiting += own_fields(methods[name])[0]
    return reached
