"""Which lines and comments belong to a statement, and how its text changes its indentation."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from gradfix._rewrite import lexing
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.pieces import Piece, joined, respliced
from gradfix._rewrite.source import Source
from gradfix._source.span import Splice

# Comments that speak of the file, or of all that follows, and not of the next statement.
_DIRECTIVE = re.compile(
    r"""
    \#!
    | \#.*(?:-\*-|\b(?:en)?coding[:=]|\bcopyright\b|\blicen[cs]e|\bSPDX-)
    | \#\s*(?:%%|In\s*\[|<codecell>|///|(?:end)?region\b)
    | \#\s*(?:fmt|yapf|isort|ruff|flake8|pylint|mypy|pyright|type|vim?):
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LINE_END = re.compile(r"[ \t\f]*;?[ \t\f]*[\r\n]")
_FORM_FEEDS = re.compile(r"(?:[ \t]*\f)*")


def is_elif(source: Source, statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and source.text.startswith("elif", source.start(statement))


def begins_line(source: Source, statement: ast.stmt) -> bool:
    start = source.start(statement)
    above = source.code[source.previous_token(start) + 1 : start]
    return source.starts_line(start) and "\\" not in above and not is_elif(source, statement)


def ends_line(source: Source, statement: ast.stmt) -> bool:
    return _LINE_END.match(source.code, source.end(statement)) is not None


def entangled(statement: ast.stmt) -> RewriteError:
    return RewriteError(f"the statement on line {statement.lineno} does not have its own line")


def first_line(source: Source, statement: ast.stmt) -> int:
    return source.line_of(source.start(statement))


def top_line(source: Source, statement: ast.stmt) -> int:
    """The first line of the comments directly above a statement, or else its own."""
    indent = source.indent(source.start(statement))
    line = first_line(source, statement)
    while _comment_indent(source, line - 1) == indent:
        line -= 1
    return line


def bottom_line(source: Source, statement: ast.stmt) -> int:
    """A statement's last line, with the comments that hang below it, indented further."""
    indent = source.indent(source.start(statement))
    line = statement.end_lineno or 0
    while len(_comment_indent(source, line + 1) or "") > len(indent):
        line += 1
    return line


def _comment_indent(source: Source, line: int) -> str | None:
    if not 1 <= line <= source.last_line:
        return None
    for comment in source.comments(source.line_start(line), source.line_start(line + 1)):
        if source.starts_line(comment.origin) and not _DIRECTIVE.match(comment.text):
            return source.indent(comment.origin)
    return None


def is_blank(source: Source, line: int) -> bool:
    """A line with a form feed is not: it is a page break."""
    return 1 <= line <= source.last_line and not source.line(line).strip(" \t\r\n")


def reindented(pieces: Sequence[Piece], old: str, new: str) -> list[Piece]:
    """Whole lines at another depth. Strings stay, and so do lines that stood left of `old`."""
    splices = []
    for start, line in _lines(pieces):
        feeds = _FORM_FEEDS.match(line)
        margin = feeds.end() if feeds else 0
        if line.strip() and line.startswith(old, margin):
            splices.append(Splice(start + margin, start + margin + len(old), new))
    return respliced(pieces, splices)


def uncommented(pieces: Sequence[Piece]) -> list[Piece]:
    splices = []
    for start, line in _lines(pieces):
        if "#" in line:
            code = line.partition("#")[0].rstrip()
            end = len(line.rstrip("\r\n")) if code else len(line)
            splices.append(Splice(start + len(code), start + end, ""))
    return respliced(pieces, splices)


def _lines(pieces: Sequence[Piece]) -> Iterator[tuple[int, str]]:
    """The lines that do not start inside a string, with their offsets."""
    text = lexing.without_strings(joined(pieces))
    starts = lexing.line_starts(text)
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        yield start, text[start:end]
