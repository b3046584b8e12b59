"""What must hold before an expression inside an f-string is edited."""

from __future__ import annotations

import ast

from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.source import Source


def check_field(source: Source, node: ast.AST) -> None:
    for field in source.lineage(node):
        if not isinstance(field, ast.FormattedValue):
            continue
        start, end = source.start(field.value), source.end(field.value)
        # Python 3.11 misplaces some of these nodes, as in strings of several lines.
        if not (_reads_as(source.text[start:end], field.value) and _opens_field(source, start)):
            raise RewriteError(f"the f-string on line {field.lineno} cannot be edited exactly")
        if source.code[source.next_token(end, skipping=")")] == "=":
            raise RewriteError(f"the f-string on line {field.lineno} prints the code to be edited")


def _reads_as(code: str, node: ast.expr) -> bool:
    try:
        return ast.dump(ast.parse(f"({code})", mode="eval").body) == ast.dump(node)
    except SyntaxError:
        return False


def _opens_field(source: Source, offset: int) -> bool:
    while source.code[offset := source.previous_token(offset)] == "(":
        pass
    return source.code[offset] == "{"
