"""`a.b` becomes `a.name`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import RenameAttribute
from gradfix._rewrite.errors import conflict


class RenameAttributeCodemod(Codemod[RenameAttribute]):
    phase = Phase.ALTER
    takes = cst.Attribute, "an attribute"

    def leave_Attribute(
        self, original_node: cst.Attribute, updated_node: cst.Attribute
    ) -> cst.Attribute:
        if updated_node.attr is not original_node.attr:
            raise conflict(self.line)
        return self.ledger.changed(updated_node, attr=cst.Name(self.edit.name))
