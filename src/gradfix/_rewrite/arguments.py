"""Changes to a call's argument list."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import libcst as cst

from gradfix._rewrite import fragments
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.pieces import Patch, Piece
from gradfix._rewrite.source import Source


class _Argument(NamedTuple):
    value: ast.expr
    positional: bool
    start: int  # with its keyword or stars, and its parentheses
    end: int
    stop: int  # after its comma, if it has one


class ArgumentList:
    def __init__(self, source: Source, call: ast.Call) -> None:
        self._source = source
        self._anchor = source.start(call)
        self._close = source.end(call) - 1
        self._open = source.next_token(source.end(call.func), skipping=")") + 1
        self._arguments = list(self._measure(call))

    def _measure(self, call: ast.Call) -> Iterator[_Argument]:
        tree = fragments.parse_expression(f"_({self._source.text[self._open : self._close]})")
        concrete = cst.ensure_type(tree, cst.Call)
        values = [(value, True) for value in call.args]
        values += [(keyword.value, False) for keyword in call.keywords]
        values.sort(key=lambda pair: self._source.start(pair[0]))
        start = self._open + len(fragments.code_of(concrete.whitespace_before_args))
        for (value, positional), argument in zip(values, concrete.args, strict=True):
            following = start + len(fragments.code_of(argument))
            end = stop = following - len(fragments.code_of(argument.whitespace_after_arg))
            if isinstance(argument.comma, cst.Comma):
                end -= len(fragments.code_of(argument.comma))
                stop -= len(fragments.code_of(argument.comma.whitespace_after))
            yield _Argument(value, positional, start, end, stop)
            start = following

    def edited(self, dropped: set[ast.expr], added: Sequence[str]) -> Iterator[Patch]:
        """Drop the arguments with these values, and add these keyword arguments."""
        if not dropped <= {argument.value for argument in self._arguments}:
            line = self._source.line_of(self._anchor)
            raise RewriteError(f"the call on line {line} has no such argument")
        gone = self._gone(dropped) if dropped else set()
        for argument in self._arguments:
            if argument.value in dropped and argument not in gone:
                if isinstance(argument.value, ast.Starred):
                    raise RewriteError("dropping a starred argument would shift those after it")
                yield self._new(argument.start, argument.end, "None")
        if added:
            yield from self._add(added, [each for each in self._arguments if each not in gone])
        for goes, run in groupby(enumerate(self._arguments), lambda pair: pair[1] in gone):
            if goes:
                indices = [index for index, _ in run]
                yield self._drop(indices[0], indices[-1])

    def _gone(self, dropped: set[ast.expr]) -> set[_Argument]:
        """Those that leave no `None` to hold their position."""
        positional = [each for each in self._arguments if each.positional]
        keywords = {each for each in self._arguments if not each.positional}
        gone = {each for each in keywords if each.value in dropped}
        if gone == keywords or (positional and positional[-1].value in dropped):
            while positional and (
                positional[-1].value in dropped or _is_none(positional[-1].value)
            ):
                gone.add(positional.pop())
        return gone

    def _drop(self, first: int, last: int) -> Patch:
        source, arguments = self._source, self._arguments
        start, end, stop = arguments[first].start, arguments[last].end, arguments[last].stop
        previous = arguments[first - 1] if first else None
        following = arguments[last + 1] if last + 1 < len(arguments) else None
        limit = following.start if following else self._close
        if source.comments(previous.end if previous else self._open, limit):
            return self._drop_between_comments(start, stop)
        if previous is None:
            return Patch(start if following else self._open, limit)
        if following and (source.starts_line(start) or not source.starts_line(limit)):
            return Patch(start, limit)
        return Patch(previous.stop if stop > end else previous.end, stop)

    def _drop_between_comments(self, start: int, stop: int) -> Patch:
        source = self._source
        line_break = Piece(source.newline(start) + source.indent(stop - 1), self._anchor)
        inner = [piece for each in source.comments(start, stop) for piece in (each, line_break)]
        line_end = source.line_start(source.line_of(stop) + 1)
        rest = source.text[stop:line_end].lstrip(" \t")
        if rest.strip():
            if inner or source.starts_line(start) or not rest.startswith("#"):
                return Patch(start, line_end - len(rest), inner)
        elif inner:
            return Patch(start, stop, inner[:-1])
        elif source.starts_line(start):
            return Patch(source.line_start(source.line_of(start)), line_end)
        return Patch(source.previous_token(start) + 1, stop)

    def _add(self, added: Sequence[str], staying: list[_Argument]) -> Iterator[Patch]:
        source, code = self._source, ", ".join(added)
        if not staying:
            yield self._new(self._open, self._open, code)
            return
        last = staying[-1]
        line = source.line_of(last.stop)
        if source.start(last.value) < self._open:  # a generator in the call's own parentheses
            yield self._new(last.start, last.start, "(")
            yield self._new(last.end, last.end, f"), {code}")
        elif (
            last is self._arguments[-1]
            and source.starts_line(last.start)
            and line < source.line_of(self._close)
        ):
            comma = "," if last.stop > last.end else ""
            indent, newline = source.indent(last.start), source.newline(last.start)
            lines = indent + f",{newline}{indent}".join(added) + comma + newline
            if not comma:
                yield self._new(last.end, last.end, ",")
            yield self._new(source.line_start(line + 1), source.line_start(line + 1), lines)
        else:
            yield self._new(last.end, last.end, f", {code}")

    def _new(self, start: int, end: int, code: str) -> Patch:
        return Patch(start, end, [Piece(code, self._anchor)])


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
