"""Edits within a statement. Each edited node is written out around the edited nodes in it."""

from __future__ import annotations

import ast
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gradfix._rewrite import fstrings, lexing, precedence
from gradfix._rewrite.detaching import detaching
from gradfix._rewrite.edits import (
    CallModule,
    Detach,
    DropArgument,
    InlineEdit,
    OutOfPlace,
    Replace,
    SetKeyword,
    Suffix,
    Unwrap,
)
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.pieces import Patch, Piece, joined
from gradfix._rewrite.precedence import Level, level_of
from gradfix._rewrite.source import Node, Source
from gradfix._source.span import Span


def inline_patches(source: Source, edits: Iterable[InlineEdit]) -> list[Patch]:
    """One patch for each edited node that lies in no other."""
    by_node: dict[Node, list[InlineEdit]] = defaultdict(list)
    for node, edit in dict.fromkeys(locate(source, edit) for edit in edits):
        fstrings.check_field(source, node)
        by_node[node].append(edit)
    return _Writer(source, dict(by_node)).write()


def locate(source: Source, edit: InlineEdit) -> tuple[Node, InlineEdit]:
    """The node that an edit changes, and the edit as it applies to that node."""
    if isinstance(edit, OutOfPlace) or (
        isinstance(edit, Replace) and _replaces_statement(source, edit)
    ):
        return source.statement(edit.at), edit
    node = source.expression(edit.at)
    if isinstance(edit, Detach):
        if isinstance(node, ast.Starred):
            node = node.value
        if isinstance(source.parents[node], ast.Starred) and edit.nesting[:1] != ("dict",):
            # Unpacking forgets the container's type, and a list reads best.
            at = Span.of(edit.at.path, node)
            return node, replace(edit, at=at, nesting=("list", *edit.nesting[1:]))
    if isinstance(edit, SetKeyword) and isinstance(node, ast.Call):
        for keyword in node.keywords:
            if keyword.arg == edit.name:
                return keyword.value, Replace(Span.of(edit.at.path, keyword.value), edit.code)
    return node, edit


def check_statement(code: str) -> ast.stmt:
    try:
        (statement,) = ast.parse(code).body
    except (SyntaxError, ValueError):
        raise RewriteError(f"`{code}` is not one statement") from None
    return statement


def _replaces_statement(source: Source, edit: Replace) -> bool:
    if source.find(edit.at, statement=True) is None:
        return False
    is_expression = source.find(edit.at, statement=False) is not None
    return not (is_expression and isinstance(check_statement(edit.code), ast.Expr))


class _Writer:
    def __init__(self, source: Source, edits: dict[Node, list[InlineEdit]]) -> None:
        self._source = source
        self._edits = edits
        self._nodes = sorted(
            edits,
            key=lambda node: (source.start(node), -source.end(node), isinstance(node, ast.expr)),
        )
        self._starts = [source.start(node) for node in self._nodes]
        self._ranks = {node: rank for rank, node in enumerate(self._nodes)}
        self._written: set[Node] = set()

    def write(self) -> list[Patch]:
        patches = list(self._patches(0, len(self._source.text), None))
        for node in self._nodes:
            if node not in self._written:  # it lay in text that another edit dropped
                raise self._source.conflict(self._source.start(node))
        return patches

    def _patches(self, start: int, end: int, within: Node | None) -> Iterator[Patch]:
        rank = 0 if within is None else self._ranks[within] + 1
        while (rank := bisect_left(self._starts, start, rank)) < len(self._nodes):
            node = self._nodes[rank]
            if self._starts[rank] >= end:
                return
            if self._source.end(node) <= end:
                yield self._statement(node) if isinstance(node, ast.stmt) else self._placed(node)
                start = self._source.end(node)
            rank += 1

    def _text(self, start: int, end: int, within: Node) -> list[Piece]:
        return self._source.patched(start, end, self._patches(start, end, within))

    def _statement(self, node: ast.stmt) -> Patch:
        self._written.add(node)
        start, end = self._source.start(node), self._source.end(node)
        match self._edits[node]:
            case [Replace(code=code)]:
                check_statement(code)
                return Patch(start, end, [self._given(code, start)])
            case [OutOfPlace()]:
                return Patch(start, end, self._out_of_place(node))
        raise self._source.conflict(start)

    def _out_of_place(self, node: ast.stmt) -> list[Piece]:
        if not isinstance(node, ast.AugAssign):
            raise RewriteError(f"the statement on line {node.lineno} is no augmented assignment")
        if has_effects(node.target):
            raise RewriteError(f"the target on line {node.lineno} would be evaluated twice")
        source = self._source
        start, end = source.start(node), source.end(node)
        operator = source.next_token(source.end(node.target), skipping=")")
        equals = source.code.index("=", operator)
        target_end = source.previous_token(operator) + 1
        target = self._text(start, target_end, node)
        value_start = source.next_token(equals + 1)
        value = self._text(value_start, end, node)
        space = " " if value_start > equals + 1 else ""
        return [
            *target,
            source.kept(target_end, operator),
            Piece(f"={space}", start),
            *target,
            Piece(space, start),
            source.kept(operator, equals),
            source.kept(equals + 1, value_start),
            *_at_least(precedence.right_of(node.op), value, start),
        ]

    def _placed(self, node: ast.expr) -> Patch:
        """An edited expression, made to fit where the old one stood."""
        source, parent = self._source, self._source.parents[node]
        anchor = source.start(node)
        group = self._group(node)
        start, end, pieces = self._expression(node, group)
        code = joined(pieces)
        if isinstance(parent, ast.Call) and source.end(node) == source.end(parent):
            # A sole generator argument: the parentheses in its span are the call's too.
            return Patch(start, end, _parenthesised(pieces, anchor))
        if (group is None or start != anchor) and (
            not precedence.fits(level_of(code), node, parent)
            or (lexing.breaks_line(code) and not self._in_brackets(node, start))
            or (code[0] == "{" == source.text[start - 1] and self._in_string(node))
        ):
            return Patch(start, end, _parenthesised(pieces, anchor))
        before = " " * _would_fuse(source.text[start - 1], code[0])
        after = " " * _would_fuse(code[-1], source.text[end])
        return Patch(start, end, [Piece(before, anchor), *pieces, Piece(after, anchor)])

    def _expression(self, node: ast.expr, group: tuple[int, int] | None) -> Patch:
        """An edited expression. If it needs parentheses, it takes those of `group`."""
        self._written.add(node)
        source = self._source
        anchor = source.start(node)
        start, end = anchor, source.end(node)
        pieces = self._core(node)
        for edit in self._edits[node]:
            match edit:
                case Detach():
                    before, after, needed = detaching(joined(pieces), edit.nesting, edit.keep_grad)
                case Suffix(code=code) | Unwrap(suffix=code) if code:
                    before, after, needed = "", code, Level.ATOM
                case _:
                    continue
            if group and level_of(joined(pieces)) < needed:
                pieces = source.patched(*group, [Patch(start, end, pieces)])
                (start, end), group = group, None
            operand = _at_least(needed, pieces, anchor)
            pieces = [Piece(before, anchor), *operand, self._given(after, anchor)]
        return Patch(start, end, pieces)

    def _core(self, node: ast.expr) -> list[Piece]:
        """An edited expression, before anything is put around it."""
        source = self._source
        start, end = source.start(node), source.end(node)
        edits = [edit for edit in self._edits[node] if not isinstance(edit, Detach | Suffix)]
        match edits:
            case [Replace(code=code)]:
                return [self._given(code.strip(), start)]
            case [Unwrap(keep=keep)]:
                return self._unwrapped(node, source.expression(keep))
        own = sorted(self._call_patches(node, edits), key=lambda patch: patch[:2]) if edits else []
        bounds = [start, *(offset for patch in own for offset in patch[:2]), end]
        for gap in zip(bounds[::2], bounds[1::2], strict=True):
            own += self._patches(*gap, node)
        return source.patched(start, end, own)

    def _unwrapped(self, node: ast.expr, inner: ast.expr) -> list[Piece]:
        source = self._source
        if node not in source.lineage(source.parents[inner]):
            raise RewriteError(f"the expression to keep is not inside that on line {node.lineno}")
        fstrings.check_field(source, inner)
        start, end = source.start(inner), source.end(inner)
        if group := self._group(inner):
            margins = source.text[group[0] : start] + source.text[end : group[1]]
            if lexing.NEWLINE.search(margins):  # laid out by its parentheses
                return self._text(*group, node)
        if inner in self._edits:
            return list(self._expression(inner, None).pieces)
        return self._text(start, end, node)

    def _call_patches(self, node: ast.expr, edits: Sequence[InlineEdit]) -> Iterator[Patch]:
        source = self._source
        dropped: set[ast.expr] = set()
        added: dict[str, str] = {}
        if any(isinstance(edit, Replace | Unwrap) for edit in edits):
            raise source.conflict(source.start(node))
        if not isinstance(node, ast.Call):
            raise RewriteError(f"the expression on line {node.lineno} is not a call")
        for edit in edits:
            if isinstance(edit, CallModule):
                yield _drop_forward(source, node)
            elif isinstance(edit, DropArgument):
                dropped.add(source.expression(edit.value))
            elif isinstance(edit, SetKeyword):
                if edit.name in added:
                    raise source.conflict(source.start(node))
                value = _at_least(Level.LAMBDA, [self._given(edit.code, source.start(node))], 0)
                added[edit.name] = f"{edit.name}={joined(value)}"
        if not added and (patch := _drop_only_argument(source, node, dropped)):
            yield patch
        elif dropped or added:
            from gradfix._rewrite.arguments import ArgumentList

            yield from ArgumentList(source, node).edited(dropped, list(added.values()))

    def _group(self, node: ast.expr) -> tuple[int, int] | None:
        """The nearest parentheses that hold this expression alone and belong to nothing else."""
        source, parent = self._source, self._source.parents[node]
        opening = source.previous_token(source.start(node))
        closing = source.next_token(source.end(node))
        if source.code[opening] + source.code[closing] != "()" or isinstance(parent, ast.ClassDef):
            return None
        if isinstance(parent, ast.Call) and closing + 1 == source.end(parent):
            return None
        return opening, closing + 1

    def _in_brackets(self, node: ast.expr, offset: int) -> bool:
        statement = next(each for each in self._source.lineage(node) if isinstance(each, ast.stmt))
        return lexing.open_brackets(self._source.text[self._source.start(statement) : offset]) > 0

    def _in_string(self, node: ast.expr) -> bool:
        return any(isinstance(each, ast.FormattedValue) for each in self._source.lineage(node))

    def _given(self, code: str, anchor: int) -> Piece:
        if any(lexing.comments(code)):
            raise RewriteError(f"the comment in `{code}` could swallow the rest of the line")
        return Piece(lexing.NEWLINE.sub(self._source.newline(anchor), code), anchor)


def _drop_forward(source: Source, call: ast.Call) -> Patch:
    method = call.func
    if not isinstance(method, ast.Attribute):
        raise RewriteError(f"the call on line {call.lineno} is not a method call")
    dot = source.next_token(source.end(method.value), skipping=")")
    start, end = source.previous_token(dot) + 1, source.end(method)
    return Patch(dot if source.comments(start, dot) else start, end)


def _drop_only_argument(source: Source, call: ast.Call, dropped: set[ast.expr]) -> Patch | None:
    """The usual `backward(retain_graph=True)`, for which importing libcst would not pay."""
    values = {keyword.value for keyword in call.keywords}
    if call.args or len(values) != 1 or values != dropped or call.lineno != call.end_lineno:
        return None
    return Patch(source.next_token(source.end(call.func), skipping=")") + 1, source.end(call) - 1)


def has_effects(node: ast.expr) -> bool:
    kinds = ast.Call | ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom
    return any(isinstance(part, kinds) for part in ast.walk(node))


def _at_least(needed: Level, pieces: Sequence[Piece], anchor: int) -> Sequence[Piece]:
    return pieces if level_of(joined(pieces)) >= needed else _parenthesised(pieces, anchor)


def _parenthesised(pieces: Sequence[Piece], anchor: int) -> list[Piece]:
    return [Piece("(", anchor), *pieces, Piece(")", anchor)]


def _would_fuse(left: str, right: str) -> bool:
    return f"_{left}{right}".isidentifier()
