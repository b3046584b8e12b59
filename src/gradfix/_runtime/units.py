"""Splits a source into the pieces that run as one: statements, and expressions that may not run."""

from __future__ import annotations

import ast
from dataclasses import dataclass

_BLOCKS = (ast.stmt, ast.ExceptHandler, ast.match_case)


@dataclass
class Unit:
    shape: tuple[str, ...]  # the way down to it
    text: str  # without layout, and without the units inside it
    anchor: ast.stmt | ast.expr | None  # what runs first when it runs


def units_of(source: str) -> list[Unit]:
    """In the order of the source; none, if it does not parse."""
    units: list[Unit] = []

    def add(node: ast.AST, above: tuple[str, ...]) -> None:
        kind = "expr" if isinstance(node, ast.expr) else type(node).__name__
        unit = Unit((*above, f"{kind} {getattr(node, 'name', '')}"), "", _anchor(node))
        units.append(unit)
        unit.text = spell(node, unit.shape)

    def spell(node: ast.AST, shape: tuple[str, ...]) -> str:
        if isinstance(node, ast.JoinedStr):  # before Python 3.12, nothing inside has a position
            return ast.dump(node)
        words = [type(node).__name__]
        for field, value in ast.iter_fields(node):
            for index, item in enumerate(value if isinstance(value, list) else [value]):
                if not isinstance(item, ast.AST):
                    words.append(repr(item))
                elif isinstance(item, _BLOCKS) or _is_conditional(node, field, index):
                    add(item, (*shape, field))
                else:
                    words.append(spell(item, shape))
        return f"({' '.join(words)})"

    try:
        spell(ast.parse(source), ())
    except (SyntaxError, ValueError, RecursionError):
        return []
    return units


def _is_conditional(parent: ast.AST, field: str, index: int) -> bool:
    match parent:
        case ast.IfExp() | ast.Lambda():
            return field in ("body", "orelse")
        case ast.BoolOp():
            return index > 0
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return field != "generators"
        case ast.comprehension():
            return field == "ifs"
    return False


def _anchor(node: ast.AST) -> ast.stmt | ast.expr | None:
    match node:
        case ast.If() | ast.While():
            return node.test
        case ast.For() | ast.AsyncFor():
            return node.iter
        case ast.With() | ast.AsyncWith():
            return node.items[0].context_expr
        case ast.Match():
            return node.subject
        case ast.FunctionDef():  # a change to its decorators shows when it is called
            body = node.body[ast.get_docstring(node) is not None :]
            return _anchor(body[0]) if body else None
        case ast.expr():
            return node
        case ast.stmt() if not hasattr(node, "body"):
            return node
    return None
