"""The white space between a call's arguments, which libcst keeps in two places."""

from __future__ import annotations

import libcst as cst

from gradfix._rewrite.ledger import Ledger

Gap = cst.BaseParenthesizableWhitespace


def gap_before(call: cst.Call, index: int) -> Gap:
    return gap_after(call.args[index - 1]) if index else call.whitespace_before_args


def gap_after(argument: cst.Arg) -> Gap:
    if isinstance(argument.comma, cst.Comma) and argument.whitespace_after_arg.empty:
        return argument.comma.whitespace_after
    return argument.whitespace_after_arg


def followed_by(ledger: Ledger, argument: cst.Arg, gap: Gap, *, comma: bool) -> cst.Arg:
    if not comma:
        return ledger.changed(argument, comma=cst.MaybeSentinel.DEFAULT, whitespace_after_arg=gap)
    own = argument.comma if isinstance(argument.comma, cst.Comma) else cst.Comma()
    return ledger.changed(
        argument,
        comma=ledger.changed(own, whitespace_after=gap),
        whitespace_after_arg=cst.SimpleWhitespace(""),
    )


def has_comma(argument: cst.Arg) -> bool:
    return isinstance(argument.comma, cst.Comma)
