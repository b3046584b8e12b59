"""Questions about syntax trees, and one way to change them."""

import ast
from collections.abc import Iterable, Iterator

Position = tuple[list[ast.stmt], int]


def parse(*lines: str) -> list[ast.stmt]:
    return ast.parse("\n".join(lines)).body


def walk(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for statement in statements:
        yield from ast.walk(statement)


def positions(block: list[ast.stmt]) -> Iterator[Position]:
    """Every statement, in the order of the text."""
    for index, statement in enumerate(block):
        yield block, index
        yield from positions(getattr(statement, "body", []))
        yield from positions(getattr(statement, "orelse", []))


def names(statements: Iterable[ast.AST], context: type = ast.expr_context) -> list[str]:
    found = (n for n in walk(statements) if isinstance(n, ast.Name))
    return list(dict.fromkeys(n.id for n in found if isinstance(n.ctx, context)))


def reads(statement: ast.stmt) -> list[str]:
    updated = [n.target for n in ast.walk(statement) if isinstance(n, ast.AugAssign)]
    return [*names([statement], ast.Load), *names(updated)]


def replace(root: ast.AST, old: ast.AST, new: ast.AST) -> None:
    class Replacer(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            return new if node is old else self.generic_visit(node)

    Replacer().visit(root)


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body
