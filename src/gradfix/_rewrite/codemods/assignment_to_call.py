"""`a.b = v` becomes `a.method(v)`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import AssignmentToCall
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.parentheses import called


class AssignmentToCallCodemod(Codemod[AssignmentToCall]):
    phase = Phase.REPLACE
    takes = cst.Assign, "a plain assignment"

    def leave_Assign(self, original_node: cst.Assign, updated_node: cst.Assign) -> cst.Expr:
        target = updated_node.targets[0].target
        if len(updated_node.targets) > 1 or not isinstance(target, cst.Attribute):
            raise RewriteError(f"the statement on line {self.line} does not set one attribute")
        name = cst.Name(self.edit.method)
        method = cst.Attribute(target.value, name, target.dot, target.lpar, target.rpar)
        return cst.Expr(called(self.ledger, method, updated_node.value), updated_node.semicolon)
