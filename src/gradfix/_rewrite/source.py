"""The old text and its tree, addressed by character offsets."""

from __future__ import annotations

import ast
import functools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator

from gradfix._rewrite import lexing
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.pieces import Patch, Piece
from gradfix._source.span import Span

Node = ast.expr | ast.stmt
_SPACE = " \t\f\r\n\\"
_INDENT = re.compile(r"(?:[ \t]*\f)*([ \t]*)")


@functools.lru_cache(maxsize=1)  # each fix in a file is also made by itself, for its own diff
def _lexed(text: str) -> tuple[str, list[int], list[tuple[int, int]]]:
    comments = [match.span() for match in lexing.comments(text)]
    return lexing.without_comments(text), lexing.line_starts(text), comments


class Source:
    """Lines count from 1, and the last one is given a line end if it has none."""

    def __init__(self, text: str, tree: ast.Module, wanted: Iterable[Span]) -> None:
        first = lexing.NEWLINE.search(text)
        self.padding = "" if text.endswith(("\r", "\n")) else first[0] if first else "\n"
        self.text = text + self.padding
        self.code, self.starts, self._comments = _lexed(self.text)
        self.last_line = len(self.starts) - 1
        self.parents: dict[ast.AST, ast.AST] = {}
        self._places: dict[ast.AST, tuple[list[ast.stmt], int]] = {}
        self._nodes: dict[tuple[bool, int, int, int | None, int | None], Node] = {}
        self._index(tree, sorted({span.line for span in wanted}))

    def _index(self, tree: ast.Module, lines: list[int]) -> None:
        pending: list[ast.AST] = [tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.stmt):
                first = (getattr(node, "decorator_list", None) or [node])[0].lineno
                if bisect_left(lines, first) == bisect_right(lines, node.end_lineno or 0):
                    continue
            if isinstance(node, Node):
                place = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset)
                self._nodes.setdefault((isinstance(node, ast.stmt), *place), node)
            for _, value in ast.iter_fields(node):
                for index, child in enumerate(value if isinstance(value, list) else [value]):
                    if isinstance(child, ast.stmt):
                        self._places[child] = (value, index)
                    if isinstance(child, ast.AST):
                        self.parents[child] = node
                        pending.append(child)

    def find(self, span: Span, *, statement: bool) -> Node | None:
        return self._nodes.get((statement, *span[1:]))

    def expression(self, span: Span) -> ast.expr:
        node = self.find(span, statement=False)
        if not isinstance(node, ast.expr):
            raise RewriteError(f"there is no such expression on line {span.line}")
        return node

    def statement(self, span: Span) -> ast.stmt:
        node = self.find(span, statement=True)
        if not isinstance(node, ast.stmt):
            raise RewriteError(f"there is no such statement on line {span.line}")
        return node

    def lineage(self, node: ast.AST) -> Iterator[ast.AST]:
        """The node, then all that enclose it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def place(self, statement: ast.stmt) -> tuple[list[ast.stmt], int]:
        """The block that holds a statement, and its index there."""
        return self._places[statement]

    def start(self, node: Node) -> int:
        if decorators := getattr(node, "decorator_list", None):
            return self.code.rindex("@", 0, self.start(decorators[0]))
        return self._offset(node.lineno, node.col_offset)

    def end(self, node: Node) -> int:
        return self._offset(node.end_lineno or 0, node.end_col_offset or 0)

    def _offset(self, line: int, column: int) -> int:
        start = self.starts[line - 1]
        return start + len(
            self.text[start : start + column].encode()[:column].decode(errors="ignore")
        )

    def line_of(self, offset: int) -> int:
        return bisect_right(self.starts, offset)

    def line_start(self, line: int) -> int:
        return self.starts[line - 1]

    def line(self, line: int) -> str:
        return self.text[self.starts[line - 1] : self.starts[line]]

    def newline(self, offset: int) -> str:
        """The line end in use at an offset."""
        line = self.line(self.line_of(offset))
        return line[len(line.rstrip("\r\n")) :]

    def indent(self, offset: int) -> str:
        """The indentation of the line at an offset. A form feed starts the count again."""
        match = _INDENT.match(self.text, self.line_start(self.line_of(offset)))
        return match[1] if match else ""

    def starts_line(self, offset: int) -> bool:
        return not self.text[self.line_start(self.line_of(offset)) : offset].strip(" \t\f")

    def comments(self, start: int, end: int) -> list[Piece]:
        first, last = (bisect_left(self._comments, (offset,)) for offset in (start, end))
        return [self.kept(*span) for span in self._comments[first:last]]

    def previous_token(self, offset: int) -> int:
        """The offset of the last character of code before `offset`, or -1."""
        offset -= 1
        while offset >= 0 and self.code[offset] in _SPACE:
            offset -= 1
        return offset

    def next_token(self, offset: int, skipping: str = "") -> int:
        """The offset of the first character of code from `offset` on, or of the last line end."""
        while offset < len(self.code) - 1 and self.code[offset] in _SPACE + skipping:
            offset += 1
        return offset

    def kept(self, start: int, end: int) -> Piece:
        return Piece(self.text[start:end], start, kept=True)

    def patched(self, start: int, end: int, patches: Iterable[Patch]) -> list[Piece]:
        """A stretch of the text with patches made. Insertions at one place keep their order."""
        pieces: list[Piece] = []
        for patch in sorted(patches, key=lambda patch: patch[:2]):
            if patch.start < start or patch.end > end:
                raise self.conflict(patch.start)
            pieces += [self.kept(start, patch.start), *patch.pieces]
            start = patch.end
        return [piece for piece in [*pieces, self.kept(start, end)] if piece.text]

    def conflict(self, offset: int) -> RewriteError:
        return RewriteError(f"two edits conflict on line {self.line_of(offset)}")
