"""The new statement `x = x.detach()` beside a statement."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.codemods.base import (
    PlaceCodemod,
    beside,
)
from gradfix._rewrite.codemods.detach import detached_code
from gradfix._rewrite.edits import DetachVariable


class DetachVariableCodemod(PlaceCodemod[DetachVariable]):
    def leave_statement(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        value = detached_code(self.edit.target, self.edit.nesting)
        return beside(node, self.edit.side, [snippets.statement(f"{self.edit.target} = {value}")])
