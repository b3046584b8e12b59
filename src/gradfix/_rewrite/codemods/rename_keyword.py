"""`f(old=x)` becomes `f(new=x)`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import RenameKeyword
from gradfix._rewrite.errors import RewriteError


class RenameKeywordCodemod(Codemod[RenameKeyword]):
    phase = Phase.ALTER
    takes = cst.Call, "a call"

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        old, new = self.edit.old, self.edit.new
        arguments = list(updated_node.args)
        names = [argument.keyword.value if argument.keyword else None for argument in arguments]
        if old not in names:
            raise RewriteError(f"the call on line {self.line} has no keyword `{old}`")
        if new in names and new != old:
            raise RewriteError(f"the call on line {self.line} already has the keyword `{new}`")
        index = names.index(old)
        arguments[index] = self.ledger.changed(arguments[index], keyword=cst.Name(new))
        return self.ledger.changed(updated_node, args=arguments)
