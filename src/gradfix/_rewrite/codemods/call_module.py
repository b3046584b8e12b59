"""`m.forward(x)` becomes `m(x)`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import CallModule
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.parentheses import grouped, ungrouped


class CallModuleCodemod(Codemod[CallModule]):
    phase = Phase.ALTER
    takes = cst.Call, "a call"

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        method = updated_node.func
        if not isinstance(method, cst.Attribute):
            raise RewriteError(f"the call on line {self.line} is not a method call")
        module = grouped(self.ledger, method.value, ungrouped(self.ledger, method)[1])
        space = method.dot.whitespace_before
        if not nodes.has_comment(space):
            space = updated_node.whitespace_after_func
        return self.ledger.changed(updated_node, func=module, whitespace_after_func=space)
