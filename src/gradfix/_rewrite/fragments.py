"""Small stretches of code as libcst trees."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.errors import RewriteError

_PRINTER = cst.Module([])


def code_of(node: cst.CSTNode) -> str:
    return _PRINTER.code_for_node(node)


def parse_expression(code: str) -> cst.BaseExpression:
    """The tree of `(code)`. It is for measuring: it has the length of `code`, not its line ends."""
    # libcst does not give back every form feed and carriage return.
    plain = code.replace("\\\r\n", " \\\n").replace("\r\n", " \n").replace("\r", "\n")
    wrapped = "(" + plain.replace("\f", " ") + ")"
    try:
        node = cst.parse_expression(wrapped)
        if node.lpar and code_of(node) == wrapped:
            return node
    except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError):
        pass
    raise RewriteError(f"`{' '.join(code.split())[:60]}` cannot be edited as an expression")
