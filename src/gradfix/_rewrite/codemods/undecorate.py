"""A function definition loses a decorator."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.codemods.base import Codemod, Phase
from gradfix._rewrite.edits import Undecorate


class UndecorateCodemod(Codemod[Undecorate]):
    phase = Phase.ALTER
    takes = cst.FunctionDef, "a function definition"

    def leave_FunctionDef(
        self, original_node: cst.FunctionDef, updated_node: cst.FunctionDef
    ) -> cst.FunctionDef:
        decorators, index = list(updated_node.decorators), self.edit.index
        gone = decorators.pop(index)
        remark = gone.trailing_whitespace.comment
        comments = [*gone.leading_lines, *([cst.EmptyLine(comment=remark)] if remark else [])]
        if index < len(decorators):
            lines = [*comments, *decorators[index].leading_lines]
            decorators[index] = self.ledger.changed(decorators[index], leading_lines=lines)
            return self.ledger.changed(updated_node, decorators=decorators)
        lines = [*comments, *updated_node.lines_after_decorators]
        return self.ledger.changed(
            updated_node, decorators=decorators, lines_after_decorators=lines
        )
