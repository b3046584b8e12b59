"""Edits that add, move and remove whole statements."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gradfix._rewrite import layout, lexing, semicolons
from gradfix._rewrite.detaching import detaching
from gradfix._rewrite.edits import (
    Carried,
    DetachVariable,
    Edit,
    InlineEdit,
    Insert,
    Relocate,
    Remove,
    Side,
)
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.inline import check_statement, has_effects, inline_patches, locate
from gradfix._rewrite.pieces import Patch, Piece
from gradfix._rewrite.source import Source
from gradfix._rewrite.spacing import Hole, spare_blank_lines

_Arrival = Carried | str


@dataclass
class _Region:
    """The edits inside one moved statement, which travel with it, or those outside them all."""

    inline: list[InlineEdit] = field(default_factory=list)
    arrivals: dict[tuple[ast.stmt, Side], list[_Arrival]] = field(default_factory=dict)
    departures: list[ast.stmt] = field(default_factory=list)


def all_patches(source: Source, edits: Sequence[Edit]) -> list[Patch]:
    """Patches for edits of every kind, in the order of the text."""
    return _Plan(source, edits).patches()


class _Plan:
    def __init__(self, source: Source, edits: Sequence[Edit]) -> None:
        self._source = source
        self._moved: set[ast.stmt] = set()
        self._removed: set[ast.stmt] = set()
        self._arrived: set[ast.stmt] = set()
        self._anchors: set[ast.stmt] = set()
        self._repeated_headers: set[ast.stmt] = set()
        self._edited: set[ast.AST] = set()
        self._leave_pass: set[ast.stmt] = set()
        self._regions: dict[ast.AST | None, _Region] = defaultdict(_Region)
        for edit in edits:
            self._note_departures(edit)
        for edit in edits:
            self._note_content(edit)
        self._settle_empty_blocks()
        for statement in sorted(self._moved | self._removed, key=source.start):
            parent = source.parents[statement]
            if (surrounding := self._leaving(parent)) not in self._removed:
                self._regions[surrounding].departures.append(statement)

    def patches(self) -> list[Patch]:
        patches = self._patches(self._regions[None])
        if lost := self._moved - self._arrived:
            line = min(statement.lineno for statement in lost)
            raise RewriteError(f"the statement on line {line} cannot move into itself")
        return patches

    def _note_departures(self, edit: Edit) -> None:
        source = self._source
        if isinstance(edit, Remove):
            self._removed.add(self._departing(source.statement(edit.at)))
        elif isinstance(edit, Relocate):
            for carried in edit.statements:
                if not carried.copy:
                    statement = self._departing(source.statement(carried.statement))
                    self._moved.add(statement)
                if carried.under is not None:
                    self._repeated_headers.add(source.statement(carried.under))

    def _departing(self, statement: ast.stmt) -> ast.stmt:
        source = self._source
        if statement in self._moved or statement in self._removed:
            raise source.conflict(source.start(statement))
        if semicolons.shares_line(source, statement) and not semicolons.is_simple(statement):
            raise layout.entangled(statement)
        return statement

    def _note_content(self, edit: Edit) -> None:
        source = self._source
        if isinstance(edit, Insert | DetachVariable | Relocate):
            anchor = source.statement(edit.at)
            if anchor in self._moved:  # would they follow it, or take its place?
                raise source.conflict(source.start(anchor))
            self._anchors.add(anchor)
            arrivals = self._region(source.parents[anchor], edit).arrivals
            arrivals.setdefault((anchor, edit.side), []).extend(_arrivals(edit))
        elif not isinstance(edit, Remove):
            node, _ = locate(source, edit)
            self._edited.update(source.lineage(node))
            self._region(node, edit).inline.append(edit)

    def _region(self, node: ast.AST, edit: Edit) -> _Region:
        leaving = self._leaving(node)
        if leaving in self._removed:
            raise self._source.conflict(self._source.line_start(edit.at.line))
        return self._regions[leaving]

    def _leaving(self, node: ast.AST) -> ast.AST | None:
        """The innermost moved or removed statement that is, or holds, this node."""
        lineage = self._source.lineage(node)
        return next((n for n in lineage if n in self._moved or n in self._removed), None)

    def _settle_empty_blocks(self) -> None:
        source = self._source
        pending = sorted(self._moved | self._removed, key=source.start)
        vacated: dict[ast.stmt, int] = defaultdict(int)
        while pending:
            statement = pending.pop()
            (block, _), parent = source.place(statement), source.parents[statement]
            vacated[block[0]] += statement not in self._anchors
            if vacated[block[0]] < len(block) or isinstance(parent, ast.Module):
                continue
            if (
                isinstance(parent, ast.stmt)
                and self._leaving(parent) is not parent
                and self._is_idle_when_empty(parent)
            ):
                self._removed.add(parent)
                pending.append(parent)
            else:
                self._leave_pass.add(block[0])

    def _is_idle_when_empty(self, statement: ast.stmt) -> bool:
        if isinstance(statement, ast.With):  # it has gone along with its body
            binds = any(item.optional_vars for item in statement.items)
            return statement in self._repeated_headers and not binds
        return (
            isinstance(statement, ast.If)
            and not (statement.orelse or has_effects(statement.test))
            and statement.test not in self._edited
            and not layout.is_elif(self._source, statement)
        )

    def _patches(self, region: _Region, more: Sequence[InlineEdit] = ()) -> list[Patch]:
        # Where arrivals meet at one offset, those that close the deepest block come first.
        places = sorted(region.arrivals, key=lambda at: (at[1] == "before", -at[0].col_offset))
        patches = [self._arrive(*place, region.arrivals[place]) for place in places]
        patches += inline_patches(self._source, [*region.inline, *more])
        patches += self._depart(region.departures)
        return sorted(patches, key=lambda patch: patch[:2])

    def _lines(self, statement: ast.stmt) -> range:
        """The lines that a departing statement vacates."""
        top = layout.top_line if statement in self._moved else layout.first_line
        return range(top(self._source, statement), layout.bottom_line(self._source, statement) + 1)

    def _depart(self, statements: list[ast.stmt]) -> Iterator[Patch]:
        source = self._source
        holes = []
        for statement in statements:
            if semicolons.shares_line(source, statement):
                yield from self._depart_from_line(statement)
                continue
            lines, anchor = self._lines(statement), source.start(statement)
            start, end = source.line_start(lines.start), source.line_start(lines.stop)
            left = self._comments_left(statement, start, end)
            if statement in self._leave_pass:
                left.append(Piece("pass", anchor))
            indent = Piece(source.indent(anchor), anchor)
            newline = Piece(source.newline(anchor), anchor)
            yield Patch(start, end, [piece for line in left for piece in (indent, line, newline)])
            if not left and statement not in self._anchors:
                block, index = source.place(statement)
                holes.append(Hole(lines[0], lines[-1], index == 0, index == len(block) - 1))
        yield from spare_blank_lines(source, holes)

    def _depart_from_line(self, statement: ast.stmt) -> Iterator[Patch]:
        source, mates = self._source, semicolons.line_mates(self._source, statement)
        if patch := semicolons.taken_out(source, statement, self._moved | self._removed):
            yield patch
            return
        is_whole = layout.begins_line(source, mates[0]) and layout.ends_line(source, mates[-1])
        if not is_whole or not self._leave_pass.isdisjoint(mates):
            raise layout.entangled(statement)
        if statement is mates[0]:
            start, end = source.start(statement), source.line_start((mates[-1].end_lineno or 0) + 1)
            comments = source.comments(source.end(mates[-1]), end)
            is_bare = not comments
            yield Patch(
                source.line_start(statement.lineno) if is_bare else start,
                end if is_bare else comments[0].origin,
            )

    def _comments_left(self, statement: ast.stmt, start: int, end: int) -> list[Piece]:
        source = self._source
        if statement in self._moved:
            return []
        taken = {
            line
            for part in ast.walk(statement)
            if isinstance(part, ast.stmt) and part in self._moved
            for line in self._lines(part)
        }
        return [c for c in source.comments(start, end) if source.line_of(c.origin) not in taken]

    def _arrive(self, anchor: ast.stmt, side: Side, arrivals: list[_Arrival]) -> Patch:
        source, start = self._source, self._source.start(anchor)
        block, index = source.place(anchor)
        at_edge = layout.begins_line if side == "before" else layout.ends_line
        if not (layout.begins_line(source, block[0]) and at_edge(source, anchor)):
            return self._arrive_in_line(anchor, side, arrivals)
        indent, blank = source.indent(source.start(block[0])), Piece(source.newline(start), start)
        headings = [self._heading(arrival) for arrival in arrivals]
        pieces: list[Piece] = []
        context = None
        for arrival, heading in zip(arrivals, headings, strict=True):
            outer, context = context, getattr(arrival, "under", None)
            if isinstance(arrival, Carried) and context:
                header, deeper = self._header(source.statement(context), indent)
                pieces += [*(header if context != outer else ()), *self._carried(arrival, deeper)]
                continue
            # A commented paragraph stays one.
            if heading and layout.is_blank(source, heading - 1) and (pieces or side == "after"):
                pieces.append(blank)
            if isinstance(arrival, str):
                pieces += [Piece(indent + arrival, start), blank]
            else:
                pieces += self._carried(arrival, indent)
        if side == "after":
            line = layout.bottom_line(source, anchor) + 1
        else:
            line, top = layout.first_line(source, anchor), layout.top_line(source, anchor)
            if any(headings) and top < line and layout.is_blank(source, top - 1):
                pieces.append(blank)
            if any(headings) or index == 0:
                line = top
        return Patch(source.line_start(line), source.line_start(line), pieces)

    def _header(self, block: ast.stmt, indent: str) -> tuple[list[Piece], str]:
        """The header of a `with` statement at this indentation, and that of its body there."""
        source = self._source
        assert isinstance(block, ast.With)
        start, first = source.start(block), source.start(block.body[0])
        old, inner = source.indent(start), source.indent(first)
        if not layout.begins_line(source, block.body[0]) or not inner.startswith(old):
            raise layout.entangled(block)
        header = source.kept(start, source.previous_token(first) + 1)
        pieces = layout.uncommented(
            [Piece(old, start), header, Piece(source.newline(start), start)]
        )
        return layout.reindented(pieces, old, indent), indent + inner.removeprefix(old)

    def _arrive_in_line(self, anchor: ast.stmt, side: Side, arrivals: list[_Arrival]) -> Patch:
        source = self._source
        at = source.start(anchor) if side == "before" else source.end(anchor)
        joint, pieces = Piece("; ", source.start(anchor)), list[Piece]()
        for arrival in arrivals:
            if isinstance(arrival, str):
                statement, code = ast.parse(arrival).body[0], [Piece(arrival, joint.origin)]
            else:
                statement, code = source.statement(arrival.statement), self._code(arrival)
            is_simple = semicolons.is_simple(statement) and semicolons.is_simple(anchor)
            if not is_simple or getattr(arrival, "under", None):
                raise layout.entangled(anchor)
            pieces += [*code, joint] if side == "before" else [joint, *code]
        return Patch(at, at, pieces)

    def _code(self, carried: Carried) -> list[Piece]:
        """The statement itself, without the rest of its lines."""
        source = self._source
        statement = source.statement(carried.statement)
        if carried.copy:
            patches = inline_patches(source, carried.edits)
        else:
            self._arrived.add(statement)
            patches = self._patches(self._regions[statement], carried.edits)
        return source.patched(source.start(statement), source.end(statement), patches)

    def _heading(self, arrival: _Arrival) -> int | None:
        """The line on which the comments above a moved statement begin, if it has any."""
        if isinstance(arrival, str) or arrival.copy:
            return None
        statement = self._source.statement(arrival.statement)
        if semicolons.shares_line(self._source, statement):
            return None
        top = layout.top_line(self._source, statement)
        return top if top < layout.first_line(self._source, statement) else None

    def _carried(self, carried: Carried, indent: str) -> list[Piece]:
        source = self._source
        statement = source.statement(carried.statement)
        start, old = source.start(statement), source.indent(source.start(statement))
        if not all(carried.statement.contains(edit.at) for edit in carried.edits):
            raise RewriteError(f"an edit lies outside the statement on line {statement.lineno}")
        if carried.copy or semicolons.shares_line(source, statement):
            if layout.is_elif(source, statement):
                raise layout.entangled(statement)
            pieces = [Piece(old, start), *self._code(carried), Piece(source.newline(start), start)]
            pieces = layout.uncommented(pieces) if carried.copy else pieces
        else:
            self._arrived.add(statement)
            lines = self._lines(statement)
            patches = self._patches(self._regions[statement], carried.edits)
            pieces = source.patched(
                source.line_start(lines.start), source.line_start(lines.stop), patches
            )
        return layout.reindented(pieces, old, indent)


def _arrivals(edit: Insert | DetachVariable | Relocate) -> Sequence[_Arrival]:
    if isinstance(edit, Relocate):
        return edit.statements
    if isinstance(edit, Insert):
        code = edit.code.strip()
    else:
        before, after, _ = detaching(edit.target, edit.nesting, keep_grad=False)
        code = f"{edit.target} = {before}{edit.target}{after}"
    if lexing.NEWLINE.search(code):
        raise RewriteError("inserted code must be one line")
    check_statement(code)
    return [code]
