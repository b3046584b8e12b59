"""`ast.parse`, with its failures put into words."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gradfix._source.reading import UnreadableError
from gradfix._source.text import LINE_END

_MAX_RECURSION = 10_000
_TOO_DEEP = "nested too deeply for Python's parser"
_PYTHON_2 = (
    r"^\s*(?:print|exec)\s+[^\s(=]|^\s*except\s.*,\s*\w+\s*:|^\s*raise\s+[\w.]+\s*,"
    r"|<>|\bur['\"]|\b\d+L\b|[=(,]\s*0\d+\b|[=(,]\s*`.+`"
)
_NEWER = r"^\s*(?:type\s+\w+\s*[=\[]|(?:async\s+)?(?:def|class)\s+\w+\[|lazy\s+\w)|\bt['\"]"


def parse(text: str, *, hidden_lines: int = 0) -> ast.Module:
    """`hidden_lines` stand at the top of `text`, but not in the user's file."""
    try:
        with warnings.catch_warnings(), _bounded_recursion():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except SyntaxError as error:
        raise UnreadableError(_cause(error, text, hidden_lines)) from error
    except RecursionError as error:
        raise UnreadableError(_TOO_DEEP) from error
    except MemoryError as error:  # also how the parser says that its own stack is full
        raise UnreadableError(f"{_TOO_DEEP}, or too large for memory") from error
    except ValueError as error:
        raise UnreadableError("holds characters that Python source may not") from error


def parses(text: str) -> bool:
    try:
        parse(text)
    except UnreadableError:
        return False
    return True


@contextmanager
def _bounded_recursion() -> Iterator[None]:
    """Under a raised limit, Python 3.11 overflows the C stack on `1+1+1+...` and dies."""
    limit = sys.getrecursionlimit()
    with suppress(RecursionError):
        sys.setrecursionlimit(min(limit, _MAX_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _cause(error: SyntaxError, text: str, hidden_lines: int) -> str:
    number = error.lineno or 1
    where = f"line {max(number - hidden_lines, 1)}"
    line = "".join(LINE_END.split(text)[number - 1 : number])[:500]
    if error.msg.startswith("too many nested paren"):
        return f"nested too deeply on {where}: over the limit of 200 brackets"
    if error.msg.startswith("too many levels of indentation"):
        return f"nested too deeply on {where}: over the limit of 99 levels of indentation"
    if "U+00A0" in error.msg or "U+200B" in error.msg:
        return (
            f"syntax error on {where}: a no-break or zero-width space, as a copy from a web page "
            "leaves it; replace those with plain spaces"
        )
    if isinstance(error, IndentationError):
        is_flat = not re.search(r"(?m)^[ \t]+\S", text) and "expected an indented" in error.msg
        cure = "; no line is indented, so copy the code again from its source" * is_flat
        return f"syntax error on {where}: {error.msg}{cure}"
    if re.search(_PYTHON_2, line):
        return f"Python 2 syntax on {where}: {error.msg} (port the file to Python 3 first)"
    if re.search(_NEWER, line) or error.msg.startswith("f-string"):
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        return (
            f"syntax error on {where}: {error.msg} (it may be newer syntax than Python {running}, "
            "which runs gradfix; if so, install gradfix under a newer one)"
        )
    return f"syntax error on {where}: {error.msg}"
