"""`x` becomes `x.clone()`, `x()` or the like."""

from __future__ import annotations

from typing import cast

import libcst as cst

from gradfix._rewrite import nodes, snippets
from gradfix._rewrite.codemods.base import (
    ExpressionCodemod,
    Phase,
)
from gradfix._rewrite.edits import Suffix
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.parentheses import wrapped

_OPERAND = "__operand__"


class SuffixCodemod(ExpressionCodemod[Suffix]):
    phase = Phase.WRAP

    def leave_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        return suffixed(self.ledger, node, self.edit.code)


def suffixed(ledger: Ledger, node: cst.BaseExpression, code: str) -> cst.BaseExpression:
    if not code:
        return node
    template = snippets.expression(_OPERAND + code)
    hole = next((n for n in nodes.walk(template) if n.deep_equals(cst.Name(_OPERAND))), None)
    if hole is None:
        raise RewriteError(f"`{code}` cannot follow an expression")
    return wrapped(ledger, node, lambda x: cast(cst.BaseExpression, template.deep_replace(hole, x)))
