"""A call loses an argument, and keeps its comments."""

from __future__ import annotations

import ast
from functools import reduce

import libcst as cst

from gradfix._rewrite import nodes
from gradfix._rewrite.arguments import Gap, followed_by, gap_after, gap_before, has_comma
from gradfix._rewrite.codemods.base import (
    Codemod,
    Phase,
)
from gradfix._rewrite.edits import DropArgument
from gradfix._rewrite.errors import RewriteError

_Lines = cst.ParenthesizedWhitespace


class DropArgumentCodemod(Codemod[DropArgument]):
    phase = Phase.DROP
    takes = cst.Call, "a call"

    def leave_Call(self, original_node: cst.Call, updated_node: cst.Call) -> cst.Call:
        call, dropped = updated_node, self._argument(original_node)
        originals = [self.ledger.original(argument) for argument in call.args]
        if dropped not in originals:  # a `None` that has gone with another argument
            return call
        index, positional = originals.index(dropped), _positional(call)
        if index in positional and not all(_is_none(call.args[i]) for i in positional if i > index):
            call = self._with_none(call, index)
        else:
            call = self._without(call, index)
        if index in positional or len(_positional(call)) == len(call.args):
            while (positional := _positional(call)) and _is_none(call.args[positional[-1]]):
                call = self._without(call, positional[-1])
        return call

    def _argument(self, call: cst.Call) -> cst.Arg:
        found = self.tree.source.expression(self.edit.value)
        value = self.tree.expression(found.value if isinstance(found, ast.Starred) else found)
        for argument in call.args:
            if argument.value is value and (argument.star == "*") == isinstance(found, ast.Starred):
                return argument
        raise RewriteError(f"the call on line {self.line} has no such argument")

    def _with_none(self, call: cst.Call, index: int) -> cst.Call:
        arguments = list(call.args)
        if arguments[index].star:
            raise RewriteError("dropping a starred argument would shift those after it")
        arguments[index] = self.ledger.changed(arguments[index], value=cst.Name("None"))
        return self.ledger.changed(call, args=arguments)

    def _without(self, call: cst.Call, index: int) -> cst.Call:
        arguments = list(call.args)
        argument = arguments.pop(index)
        is_last = index == len(arguments)
        before, after = gap_before(call, index), gap_after(argument)
        gaps = nodes.in_order(argument, _Lines)
        inside = [gap for gap in gaps if gap is not after and nodes.has_comment(gap)]
        has_comments = any(map(nodes.has_comment, [before, *inside, after]))
        if has_comments:
            gap = reduce(self._merged, [*inside, after], before)
        elif is_last:
            gap = after if index else cst.SimpleWhitespace("")
        elif index and isinstance(after, _Lines) and not isinstance(before, _Lines):
            gap = after
        else:
            gap = before
        if not index:
            return self.ledger.changed(call, args=arguments, whitespace_before_args=gap)
        comma = has_comma(argument) or has_comments
        arguments[index - 1] = followed_by(self.ledger, arguments[index - 1], gap, comma=comma)
        return self.ledger.changed(call, args=arguments)

    def _merged(self, one: Gap, other: Gap) -> Gap:
        if not isinstance(one, _Lines):
            return other if isinstance(other, _Lines) else one
        if not isinstance(other, _Lines):
            return one
        lines = list(one.empty_lines)
        if comment := other.first_line.comment:
            lines.append(cst.EmptyLine(one.indent, one.last_line.deep_clone(), comment))
        empty_lines = [*lines, *other.empty_lines]
        return self.ledger.changed(other, first_line=one.first_line, empty_lines=empty_lines)


def _positional(call: cst.Call) -> list[int]:
    return [i for i, each in enumerate(call.args) if not each.keyword and each.star != "**"]


def _is_none(argument: cst.Arg) -> bool:
    value = argument.value
    return not argument.star and isinstance(value, cst.Name) and value.value == "None"
