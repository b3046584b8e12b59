"""The outline as a libcst tree, and which of its nodes stands for one of `ast`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

import libcst as cst

from gradfix._rewrite import nodes, snippets
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.outline import Outline
from gradfix._rewrite.source import Node, Source

Statement = cst.BaseSmallStatement | cst.BaseCompoundStatement


class Tree:
    def __init__(self, source: Source, outline: Outline) -> None:
        self.source = source
        self.module = _parsed(outline.text)
        self.code = self.module.code
        indices = _aligned(outline.text, self.code)
        # `code[i]` stands for the source from `offsets[i]` to `offsets[i + 1]`.
        self.offsets = [0, *(outline.offsets[i + 1] for i in indices[:-1]), outline.offsets[-1]]
        self.ranges = nodes.ranges(self.module, self.code, inclusive=True)
        self.parents = {child: node for node in self.ranges for child in nodes.children(node)}
        self.starts: dict[cst.CSTNode, int] = {}  # of statements, in the source
        self._statements: dict[int, Statement] = {}
        self._expressions: dict[tuple[int, int], cst.BaseExpression] = {}
        for node, (start, end) in nodes.ranges(self.module, self.code, inclusive=False).items():
            if isinstance(node, Statement):
                self.starts[node] = outline.offsets[indices[start]]
                self._statements[self.starts[node]] = node
            elif isinstance(node, cst.BaseExpression):
                start, end = self._as_ast_counts(node) or (start, end)
                place = outline.offsets[indices[start]], outline.offsets[indices[end - 1] + 1]
                self._expressions[place] = node

    def _as_ast_counts(self, node: cst.BaseExpression) -> tuple[int, int] | None:
        """A tuple or generator has its nearest parentheses, even if they are a call's."""
        if isinstance(node, cst.Tuple | cst.GeneratorExp) and node.lpar:
            return self.ranges[node.lpar[-1]][0], self.ranges[node.rpar[0]][1]
        if isinstance(node, cst.GeneratorExp):
            call = cst.ensure_type(self.parents[self.parents[node]], cst.Call)
            end = self.ranges[call.rpar[0]][0] if call.rpar else self.ranges[call][1]
            return self.ranges[call.whitespace_after_func][1], end
        return None

    def statement(self, node: ast.stmt) -> Statement:
        return self._statements[self.source.start(node)]

    def expression(self, node: ast.expr) -> cst.BaseExpression:
        place = self.source.start(node), self.source.end(node)
        found = self._expressions.get(place)
        if any(isinstance(each, ast.JoinedStr) for each in self.source.lineage(node)):
            self._check_field(node, found)
        if found is None:
            raise RewriteError(f"the expression on line {node.lineno} cannot be edited by itself")
        return found

    def _check_field(self, node: ast.expr, found: cst.BaseExpression | None) -> None:
        # Python 3.11 misplaces some of these nodes, as in strings of several lines.
        lineage = list(self.lineage(found)) if found else []
        code = self.source.text[self.source.start(node) : self.source.end(node)]
        strings = cst.FormattedString | cst.ConcatenatedString
        is_in_string = any(isinstance(each, strings) for each in lineage)
        if not is_in_string or snippets.shape(f"({code})") != ast.dump(ast.Expr(node)):
            raise RewriteError(f"the f-string on line {node.lineno} cannot be edited exactly")
        if any(isinstance(each, cst.FormattedStringExpression) and each.equal for each in lineage):
            raise RewriteError(f"the f-string on line {node.lineno} prints the code to be edited")

    def node(self, node: Node) -> cst.CSTNode:
        return self.statement(node) if isinstance(node, ast.stmt) else self.expression(node)

    def lineage(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The node, then all that enclose it."""
        yield node
        while node in self.parents:
            node = self.parents[node]
            yield node

    def block_of(self, statement: cst.CSTNode) -> cst.CSTNode:
        parent = self.parents[statement]
        return self.parents[parent] if isinstance(parent, cst.SimpleStatementLine) else parent

    def text_of(self, node: cst.CSTNode) -> str:
        """What the user wrote for a node, which the outline may show otherwise."""
        start, end = self.ranges[node]
        return self.source.text[self.offsets[start] : self.offsets[end]]

    def line_of(self, statement: cst.CSTNode) -> int:
        return self.source.line_of(self.starts[statement])

    def surroundings(self, node: cst.CSTNode) -> tuple[str, str]:
        """The code before and after an expression, as a statement that parses by itself."""
        kinds = cst.BaseExpression | cst.BaseSmallStatement
        root = [each for each in self.lineage(node) if isinstance(each, kinds)][-1]
        (first, last), (start, end) = self.ranges[root], self.ranges[node]
        # In the header of a compound statement, assume a place that takes just one expression.
        keyword = "assert " if isinstance(root, cst.BaseExpression) else ""
        return keyword + self.code[first:start], self.code[end:last]


def _parsed(text: str) -> cst.Module:
    try:
        return cst.parse_module(text).with_changes(has_trailing_newline=True)
    except (cst.ParserSyntaxError, cst.CSTValidationError, TypeError) as error:
        # The last is a bug in libcst's checks, as for `a if(lambda: b)else c`.
        raise RewriteError("libcst cannot read the code to be edited") from error


def _aligned(text: str, printed: str) -> Sequence[int]:
    """The index in `text` of each character. libcst forgets some spaces, as in `except E :`."""
    if printed == text:
        return range(len(text))
    indices, index = [], 0
    for character in printed:
        found = text.find(character, index)
        if found < 0 or text[index:found].strip(" \t\n\\"):
            raise RewriteError("libcst does not give the code to be edited back as it is written")
        indices.append(found)
        index = found + 1
    return indices
