"""What libcst leaves undone when a statement goes to another depth."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.ledger import Ledger, Tracking
from gradfix._rewrite.nodes import code_of


class Reindent(Tracking):
    def __init__(self, ledger: Ledger, old: str, new: str) -> None:
        super().__init__(ledger)
        self._old, self._new = old, new

    def leave_SimpleWhitespace(
        self, original_node: cst.SimpleWhitespace, updated_node: cst.SimpleWhitespace
    ) -> cst.SimpleWhitespace:
        """A line after a backslash follows."""
        value = updated_node.value.replace("\n" + self._old, "\n" + self._new)
        return self.ledger.changed(updated_node, value=value) if "\n" in value else updated_node

    def leave_EmptyLine(
        self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine
    ) -> cst.EmptyLine:
        """A blank line does not."""
        if updated_node.comment:
            return updated_node
        return self.ledger.changed(updated_node, indent=False)

    def visit_FormattedStringExpression(self, node: cst.FormattedStringExpression) -> None:
        if node.equal and self._old != self._new and "\n" in code_of(node):
            raise RewriteError("an f-string prints code whose indentation would change")
