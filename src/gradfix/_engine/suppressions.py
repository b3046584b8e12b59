"""`# gradfix: ignore` and `# gradfix: ignore-file` comments."""

from __future__ import annotations

import ast
import re
import tokenize
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from gradfix._engine.settings import resolve_rules
from gradfix._results import GradfixError
from gradfix._source.document import Document

_DIRECTIVE = re.compile(
    r"#\s*gradfix:\s*(?P<verb>[\w-]*)(?:\s*\[(?P<rules>[^\]#]*)(?P<closed>\])?)?"
)
_NOT_CODE = frozenset({tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER})


@dataclass(frozen=True)
class Suppressions:
    """Lines are counted as `ast` counts them."""

    in_file: frozenset[str] = frozenset()
    on_line: Mapping[int, frozenset[str]] = field(default_factory=dict)
    problems: tuple[tuple[int, str], ...] = ()

    @classmethod
    def of(cls, document: Document, tree: ast.Module, rules: Mapping[str, str]) -> Suppressions:
        if "gradfix:" not in document.text:
            return cls()
        in_file: frozenset[str] = frozenset()
        on_line: dict[int, frozenset[str]] = {}
        problems: list[tuple[int, str]] = []
        for line, comment, statement in _comments(document, tree):
            for directive in _DIRECTIVE.finditer(comment):
                codes, faults = _read(directive, rules)
                if directive["verb"] == "ignore-file":
                    in_file |= codes
                elif codes and not statement:
                    faults.append("`# gradfix: ignore` must stand on a line of its statement")
                else:
                    on_line.update({at: codes.union(on_line.get(at, ())) for at in statement})
                problems += [(line, fault) for fault in faults]
        return cls(in_file, on_line, tuple(problems))

    def covers(self, code: str, line: int) -> bool:
        return code in self.in_file or code in self.on_line.get(line, ())


def _read(directive: re.Match[str], rules: Mapping[str, str]) -> tuple[frozenset[str], list[str]]:
    if directive["verb"] not in ("ignore", "ignore-file"):
        return frozenset(), ["`# gradfix:` must be followed by `ignore` or `ignore-file`"]
    if directive["rules"] is None:
        return frozenset(rules), []
    faults = [] if directive["closed"] else ["the list of rules lacks its `]`"]
    words = directive["rules"].replace(",", " ").split()
    if not words:
        faults.append("the list of rules is empty")
    codes: frozenset[str] = frozenset()
    for word in words:
        try:
            codes |= resolve_rules([word], rules)
        except GradfixError as error:
            faults.append(str(error))
    return codes, faults


def _comments(document: Document, tree: ast.Module) -> Iterator[tuple[int, str, range]]:
    """Each comment, with its line and the lines of the statement or header that it stands in."""
    decorated = {
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        for decorator in node.decorator_list[:1]
        for line in range(decorator.lineno, node.lineno)
    }
    lines = (line + "\n" for line in document.lines)
    first: int | None = None
    waiting: list[tokenize.TokenInfo] = []
    # Python 3.11's `tokenize` is not the parser's own, and rejects a few odd indentations.
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(lines.__next__):
            line = token.start[0]
            if token.type == tokenize.COMMENT and first is None:
                yield line, token.string, range(0)
            elif token.type == tokenize.COMMENT:
                waiting.append(token)
            elif token.type == tokenize.NEWLINE and line not in decorated:
                statement = range(first or line, line + 1)
                yield from ((comment.start[0], comment.string, statement) for comment in waiting)
                first, waiting = None, []
            elif first is None and token.type not in _NOT_CODE:
                first = line
