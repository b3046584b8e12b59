"""`x += y` becomes `x = x + y`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import OutOfPlace
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.ledger import Tracking
from gradfix._rewrite.parentheses import fitted


class OutOfPlaceCodemod(Codemod[OutOfPlace]):
    phase = Phase.REPLACE
    takes = cst.AugAssign, "an augmented assignment"

    def leave_AugAssign(
        self, original_node: cst.AugAssign, updated_node: cst.AugAssign
    ) -> cst.Assign:
        target, augmented = updated_node.target, updated_node.operator
        if nodes.has_effects(original_node.target):
            raise RewriteError(f"the target on line {self.line} would be evaluated twice")
        before, after = nodes.children(augmented)
        space = " " if nodes.code_of(after) else ""
        kind = getattr(cst, type(augmented).__name__.removesuffix("Assign"))
        operator = kind(cst.SimpleWhitespace(space), after)
        left = Tracking(self.ledger).applied_to(target)
        right = fitted(self.ledger, updated_node.value, f"_{nodes.code_of(kind())}", "")
        assigned = cst.AssignTarget(
            target, cst.ensure_type(before, cst.SimpleWhitespace), cst.SimpleWhitespace(space)
        )
        value = cst.BinaryOperation(left, operator, right)
        return cst.Assign([assigned], value, updated_node.semicolon)
