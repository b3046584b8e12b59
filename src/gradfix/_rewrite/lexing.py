"""Where the strings, comments and line ends of some Python text are."""

from __future__ import annotations

import re
from collections.abc import Iterator

NEWLINE = re.compile(r"\r\n|\r|\n")
STRING_OR_COMMENT = re.compile(
    r"""
      \#[^\r\n]*
    | '''(?:[^'\\]++|\\.|'(?!''))*+'''
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    | '(?:[^'\\\r\n]++|\\\r\n|\\.)*+'
    | "(?:[^"\\\r\n]++|\\\r\n|\\.)*+"
    """,
    re.VERBOSE | re.DOTALL,
)
_BRACKET_OR_NEWLINE = re.compile(r"\\\r\n|\\.|[][(){}\r\n]", re.DOTALL)


def comments(text: str) -> Iterator[re.Match[str]]:
    return (match for match in STRING_OR_COMMENT.finditer(text) if text[match.start()] == "#")


def without_comments(text: str) -> str:
    """The text with spaces for its comments, so that offsets hold."""
    return STRING_OR_COMMENT.sub(
        lambda match: " " * len(match[0]) if match[0][0] == "#" else match[0], text
    )


def without_strings(text: str) -> str:
    """The text with filler for its strings, line ends in them too, and a bare `#` for a comment."""
    return STRING_OR_COMMENT.sub(
        lambda match: "#".ljust(len(match[0])) if match[0][0] == "#" else "_" * len(match[0]), text
    )


def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in NEWLINE.finditer(text))]


def open_brackets(code: str) -> int:
    bare = without_strings(code)
    return sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))


def breaks_line(code: str) -> bool:
    """Whether a line end in `code` would end the statement, but for brackets around it."""
    depth = 0
    for token in _BRACKET_OR_NEWLINE.findall(without_strings(code)):
        if token in "\r\n" and depth == 0:
            return True
        depth += (token in "([{") - (token in ")]}")
    return False
