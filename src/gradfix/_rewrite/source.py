"""The old text and its `ast`, addressed by character offsets."""

from __future__ import annotations

import ast
import functools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain

from gradfix._rewrite.errors import RewriteError
from gradfix._source.span import Span
from gradfix._source.text import BLOCK_OPENER, LINE_END

Node = ast.expr | ast.stmt
_INDENT = re.compile(r"(?:[ \t]*\f)*([ \t]*)")


@functools.lru_cache(maxsize=1)  # each fix in a file is also made by itself, for its own diff
def _line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in LINE_END.finditer(text))]


class Source:
    """Lines count from 1, and the last one is given a line end if it has none."""

    def __init__(self, text: str, tree: ast.Module, wanted: Iterable[Span]) -> None:
        first = LINE_END.search(text)
        self.padding = "" if text.endswith(("\r", "\n")) else first[0] if first else "\n"
        self.text = text + self.padding
        self.tree = tree
        self.parents: dict[ast.AST, ast.AST] = {}
        self._starts = _line_starts(self.text)
        self._places: dict[ast.AST, tuple[list[ast.stmt], int]] = {}
        self._nodes: dict[tuple[bool, int, int, int | None, int | None], Node] = {}
        self._index(sorted({span.line for span in wanted}))

    def _index(self, lines: list[int]) -> None:
        pending: list[ast.AST] = [self.tree]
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

    def is_elif(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.If) and self.text.startswith("elif", self.start(statement))

    def start(self, node: Node) -> int:
        return self.offset(node.lineno, node.col_offset)

    def start_with_decorators(self, statement: ast.stmt) -> int:
        if not (decorators := getattr(statement, "decorator_list", None)):
            return self.start(statement)
        line = decorators[0].lineno
        while self.text[start := self._margin(line).end()] != "@":
            line -= 1
        return start

    def end(self, node: Node) -> int:
        return self.offset(node.end_lineno or 0, node.end_col_offset or 0)

    def offset(self, line: int, column: int) -> int:
        start = self._starts[line - 1]
        return start + len(
            self.text[start : start + column].encode()[:column].decode(errors="ignore")
        )

    def line_of(self, offset: int) -> int:
        return bisect_right(self._starts, offset)

    def newline(self, offset: int) -> str:
        """The line end in use at an offset."""
        end = self._starts[min(self.line_of(offset), len(self._starts) - 1)]
        return "\r\n" if self.text.endswith("\r\n", 0, end) else self.text[end - 1]

    def indent(self, line: int) -> str:
        return self._margin(line)[1]

    def indent_step(self, statement: ast.stmt) -> str:
        """What a block adds to the indentation, near this statement or else in the file."""
        for owner in chain(self.lineage(statement), self.tree.body):
            if not (isinstance(owner, ast.stmt) and (body := getattr(owner, "body", None))):
                continue
            outer, inner = self.indent(owner.lineno), self.indent(body[0].lineno)
            is_opener = self.text.startswith(BLOCK_OPENER, self.start(owner))
            if len(outer) < len(inner) == body[0].col_offset and not is_opener:
                return inner.removeprefix(outer)
        return "\t" if "\t" in self.indent(statement.lineno) else "    "

    def _margin(self, line: int) -> re.Match[str]:
        """A form feed starts the indentation again."""
        match = _INDENT.match(self.text, self._starts[line - 1])
        assert match is not None
        return match
