"""The code that an edit brings along, as libcst nodes."""

from __future__ import annotations

import ast

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.errors import RewriteError
from gradfix._source import parsing
from gradfix._source.reading import UnreadableError
from gradfix._source.text import LINE_END

_UNPARSABLE = (cst.ParserSyntaxError, cst.CSTValidationError)


def expression(code: str) -> cst.BaseExpression:
    try:
        node = cst.parse_expression("(" + LINE_END.sub("\n", code.strip()) + "\n)")
        if node.lpar:
            _refuse_comments(node, code)
            return _as_written(node.with_changes(lpar=node.lpar[1:], rpar=node.rpar[:-1]))
    except _UNPARSABLE:
        pass
    raise RewriteError(f"`{' '.join(code.split())[:60]}` cannot be read as an expression")


def statement(code: str) -> cst.BaseStatement:
    try:
        if shape(code.strip()) is not None:
            return cst.parse_statement(LINE_END.sub("\n", code.strip()) + "\n")
    except _UNPARSABLE:
        pass
    raise RewriteError(f"`{code}` is not one statement")


def simple_statement(code: str) -> cst.BaseSmallStatement:
    line = statement(code)
    if not isinstance(line, cst.SimpleStatementLine):
        raise RewriteError(f"`{code}` is not a simple statement")
    _refuse_comments(line, code)
    return _as_written(line.body[0])


def shape(code: str) -> str | None:
    """How Python reads `code`, or None if that is not as one statement."""
    try:
        (parsed,) = parsing.parse(code).body
    except (UnreadableError, ValueError):
        return None
    return ast.dump(parsed)


def _refuse_comments(node: cst.CSTNode, code: str) -> None:
    if nodes.has_comment(node):
        raise RewriteError(f"the comment in `{code}` could swallow the rest of the line")


def _as_written(node: cst.CSTNodeT) -> cst.CSTNodeT:
    """Further lines of a snippet bring their whole indentation."""
    return cst.ensure_type(node.visit(_Absolute()), type(node))


class _Absolute(cst.CSTTransformer):
    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        is_line = isinstance(updated_node, cst.ParenthesizedWhitespace | cst.EmptyLine)
        return updated_node.with_changes(indent=False) if is_line else updated_node
