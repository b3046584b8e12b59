"""An expression or a simple statement gives way to other code."""

from __future__ import annotations

from typing import cast

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import Replace
from gradfix._rewrite.parentheses import grouped, ungrouped


class ReplaceCodemod(Codemod[Replace]):
    phase = Phase.REPLACE
    takes = (cst.BaseExpression, cst.BaseSmallStatement), "an expression or a simple statement"

    def on_leave(self, original_node: cst.CSTNodeT, updated_node: cst.CSTNodeT) -> cst.CSTNodeT:
        new: cst.CSTNode
        if isinstance(updated_node, cst.BaseExpression):
            pairs = ungrouped(self.ledger, updated_node)[1]
            new = grouped(self.ledger, snippets.expression(self.edit.code), pairs)
        else:
            assert isinstance(updated_node, cst.BaseSmallStatement)
            semicolon = updated_node.semicolon
            new = snippets.simple_statement(self.edit.code).with_changes(semicolon=semicolon)
        return cast(cst.CSTNodeT, new)
