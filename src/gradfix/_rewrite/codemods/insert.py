"""One new line of code beside a statement."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.codemods.base import (
    PlaceCodemod,
    beside,
)
from gradfix._rewrite.edits import Insert
from gradfix._rewrite.errors import RewriteError
from gradfix._source.text import LINE_END


class InsertCodemod(PlaceCodemod[Insert]):
    def leave_statement(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        if LINE_END.search(self.edit.code.strip()):
            raise RewriteError("inserted code must be one line")
        return beside(node, self.edit.side, [snippets.statement(self.edit.code)])
