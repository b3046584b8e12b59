"""An expression gives way to one inside it."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.codemods.base import (
    ExpressionCodemod,
    Phase,
)
from gradfix._rewrite.codemods.suffix import suffixed
from gradfix._rewrite.edits import Unwrap
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.parentheses import grouped, ungrouped


class UnwrapCodemod(ExpressionCodemod[Unwrap]):
    phase = Phase.REPLACE

    def leave_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        inner = self.tree.expression(self.tree.source.expression(self.edit.keep))
        if self.ledger.original(node) not in self.tree.lineage(self.tree.parents[inner]):
            raise RewriteError(f"the expression to keep is not inside that on line {self.line}")
        kept, pairs = ungrouped(self.ledger, self.host.edited(inner))
        layout = [pair for pair in pairs if pair.breaks_line]
        kept = grouped(self.ledger, kept, [*layout, *ungrouped(self.ledger, node)[1]])
        return suffixed(self.ledger, kept, self.edit.suffix)
