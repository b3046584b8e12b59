"""A script whose nodes can be named by their text."""

import ast
from pathlib import Path

from gradfix._rewrite.apply import rewrite
from gradfix._rewrite.edits import Carried, Relocate
from gradfix._source.document import Document
from gradfix._source.span import Span

PATH = Path("train.py")


class Script:
    def __init__(self, text, path=PATH):
        self.document = Document.from_bytes(path, text.encode())
        self.tree = self.document.parse()

    def spans(self, kind):
        return sorted(Span.of(PATH, node) for node in ast.walk(self.tree) if isinstance(node, kind))

    def code(self, span):
        lines = self.document.text.encode().splitlines(keepends=True)[span.line - 1 : span.end_line]
        lines[-1] = lines[-1][: span.end_column]
        return b"".join(lines)[span.column :].decode()

    def __call__(self, code):
        """The first expression that reads `code`."""
        return next(span for span in self.spans(ast.expr) if self.code(span) == code)

    def call(self):
        """The outermost of the calls that start first."""
        return min(self.spans(ast.Call), key=lambda at: (at[1:3], -at.end_line, -at.end_column))

    def statement(self, start):
        return next(span for span in self.spans(ast.stmt) if self.code(span).startswith(start))

    def relocate(self, starts, side, anchor, *, copy=False, edits=()):
        carried = (Carried(self.statement(start), copy, edits) for start in starts.split(","))
        return Relocate(self.statement(anchor), side, tuple(carried))

    def rewrite(self, *edits):
        return rewrite(self.document, self.tree, edits)

    def after(self, *edits):
        return self.rewrite(*edits).document.data.decode()
