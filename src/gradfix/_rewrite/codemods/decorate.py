"""A function definition gains its innermost decorator."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import Decorate
from gradfix._rewrite.parentheses import fitted


class DecorateCodemod(Codemod[Decorate]):
    phase = Phase.ALTER
    takes = cst.FunctionDef, "a function definition"

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        code = fitted(self.ledger, snippets.expression(self.edit.code), "assert ", "")
        decorators = [*updated_node.decorators, cst.Decorator(code)]
        return self.ledger.changed(updated_node, decorators=decorators)
