"""`x` becomes `function(x)`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.codemods.base import (
    ExpressionCodemod,
    Phase,
)
from gradfix._rewrite.edits import Surround
from gradfix._rewrite.parentheses import called, fitted


class SurroundCodemod(ExpressionCodemod[Surround]):
    phase = Phase.WRAP

    def leave_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        function = fitted(self.ledger, snippets.expression(self.edit.function), "", "()")
        return called(self.ledger, function, node)
