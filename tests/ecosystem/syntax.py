"""Small questions about syntax trees, shared by the rules that choose mutation sites."""

import ast
import warnings
from collections.abc import Iterator

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)


def parse(source: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # old code is full of invalid escapes
        return ast.parse(source)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a scope in source order, without the insides of nested scopes."""
    waiting = [*ast.iter_child_nodes(scope)][::-1]
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, _SCOPES):
            waiting += [*ast.iter_child_nodes(node)][::-1]


def scopes(tree: ast.Module) -> Iterator[tuple[ast.AST, ast.ClassDef | None]]:
    """The module and each function, a method together with its class."""
    owners = {
        member: node
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef)
        for member in node.body
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.FunctionDef):
            yield node, owners.get(node)


def dotted(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(value, attribute) if base := dotted(value):
            return f"{base}.{attribute}"
    return None


def method(node: ast.AST) -> str | None:
    match node:
        case ast.Call(ast.Attribute(_, name)):
            return name
    return None
