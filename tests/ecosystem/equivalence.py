"""When two programs count as the same.

Their syntax trees must be equal, so layout and comments do not matter. The one liberty is that
`.detach()` may stand before or after indexing, or a method that only reshapes or converts. Any
other repair counts as a failure, even a right one: the figure errs on the low side.
"""

import ast

from .syntax import method, parse

_RESHAPES = (
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "permute", "transpose"),
    *("contiguous", "clone", "to", "cuda", "cpu", "float", "double", "half"),
)


class _DetachLast(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return _lifted(node, node.func) if method(node) in _RESHAPES else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        return _lifted(node, node) if isinstance(node.ctx, ast.Load) else node


def _lifted(operation: ast.expr, holder: ast.Attribute | ast.Subscript) -> ast.expr:
    detach = holder.value
    if method(detach) != "detach":
        return operation
    holder.value, detach.func.value = detach.func.value, operation
    return detach


def are_equivalent(first: bytes, second: bytes) -> bool:
    return _normal(first) == _normal(second)


def _normal(source: bytes) -> str:
    return ast.dump(_DetachLast().visit(parse(source)))
