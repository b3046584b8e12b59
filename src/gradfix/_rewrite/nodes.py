"""Reading libcst nodes without rebuilding them, as its visitors do."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from itertools import accumulate

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider, WhitespaceInclusivePositionProvider

Ranges = dict[cst.CSTNode, tuple[int, int]]
_PRINTER = cst.Module([])


def code_of(node: cst.CSTNode) -> str:
    return _PRINTER.code_for_node(node)


def children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    for name in _field_names(node.__class__):
        value = getattr(node, name)
        for child in value if isinstance(value, list | tuple) else (value,):
            if dataclasses.is_dataclass(child) and isinstance(child, cst.CSTNode):
                yield child


@functools.cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Each node comes before its children, which come in no particular order."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += children(node)


def has_effects(node: cst.CSTNode) -> bool:
    return any(isinstance(n, cst.Call | cst.NamedExpr | cst.Await | cst.Yield) for n in walk(node))


def ranges(module: cst.Module, code: str, *, inclusive: bool) -> Ranges:
    """Where each node is in `code`; if `inclusive`, with its parentheses and white space."""
    provider = WhitespaceInclusivePositionProvider if inclusive else PositionProvider
    starts = [0, 0, *accumulate(len(line) + 1 for line in code.split("\n"))]
    return {
        node: (starts[at.start.line] + at.start.column, starts[at.end.line] + at.end.column)
        for node, at in MetadataWrapper(module, unsafe_skip_copy=True).resolve(provider).items()
    }


def has_comment(node: cst.CSTNode) -> bool:
    return any(isinstance(each, cst.Comment) for each in walk(node))


def in_order(node: cst.CSTNode, kind: type[cst.CSTNodeT]) -> Iterator[cst.CSTNodeT]:
    """The outermost nodes of a kind, in the order of the text. Slower than `walk`."""
    for child in node.children:
        if isinstance(child, kind):
            yield child
        else:
            yield from in_order(child, kind)
