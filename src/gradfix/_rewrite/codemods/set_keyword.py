"""A call gains a keyword argument. For one that it has, `targets` makes this a `Replace`."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite import snippets
from gradfix._rewrite.arguments import followed_by, gap_after, gap_before, has_comma
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import SetKeyword
from gradfix._rewrite.errors import conflict
from gradfix._rewrite.parentheses import fitted


class SetKeywordCodemod(Codemod[SetKeyword]):
    phase = Phase.ALTER
    takes = cst.Call, "a call"

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        ledger, call = self.ledger, updated_node
        if any(each.keyword and each.keyword.value == self.edit.name for each in call.args):
            raise conflict(self.line)
        new = cst.Arg(
            fitted(ledger, snippets.expression(self.edit.code), "_(_=", ")"),
            cst.Name(self.edit.name),
            cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace("")),
        )
        if not call.args:
            new = followed_by(ledger, new, call.whitespace_before_args, comma=False)
            return ledger.changed(call, args=[new], whitespace_before_args=cst.SimpleWhitespace(""))
        *others, last = call.args
        if isinstance(last.value, cst.GeneratorExp):  # it may have been in the call's parentheses
            last = ledger.changed(last, value=fitted(ledger, last.value, "_(", ", _)"))
        above, closing = gap_before(call, len(others)), gap_after(last)
        between: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
        lines = cst.ParenthesizedWhitespace
        if isinstance(above, lines) and isinstance(closing, lines):  # one argument a line
            margin = above.last_line.deep_clone()
            between = lines(closing.first_line, indent=above.indent, last_line=margin)
            closing = ledger.changed(closing, first_line=cst.TrailingWhitespace())
        new = followed_by(ledger, new, closing, comma=has_comma(last))
        last = followed_by(ledger, last, between, comma=True)
        return ledger.changed(call, args=[*others, last, new])
