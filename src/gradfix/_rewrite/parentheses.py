"""Parentheses, which libcst prints but never adds. Python's parser says where they are needed."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import libcst as cst

from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.nodes import code_of
from gradfix._rewrite.snippets import shape

Build = Callable[[cst.BaseExpression], cst.BaseExpression]


class Pair(NamedTuple):
    left: cst.LeftParen
    right: cst.RightParen

    @property
    def breaks_line(self) -> bool:
        return "\n" in code_of(self.left) + code_of(self.right)


def ungrouped(ledger: Ledger, node: cst.BaseExpression) -> tuple[cst.BaseExpression, list[Pair]]:
    """An expression as `ast` delimits it, and the pairs around that, innermost first."""
    pairs = list(map(Pair, reversed(node.lpar), node.rpar))
    own = int(isinstance(node, cst.Tuple | cst.GeneratorExp))
    if len(pairs) <= own:
        return node, []
    bare = ledger.changed(node, lpar=node.lpar[len(pairs) - own :], rpar=node.rpar[:own])
    return bare, pairs[own:]


def grouped(ledger: Ledger, node: cst.BaseExpression, pairs: list[Pair]) -> cst.BaseExpression:
    lpar = [*(pair.left for pair in reversed(pairs)), *node.lpar]
    return ledger.changed(node, lpar=lpar, rpar=[*node.rpar, *(pair.right for pair in pairs)])


def parenthesised(ledger: Ledger, node: cst.BaseExpression) -> cst.BaseExpression:
    return grouped(ledger, node, [Pair(cst.LeftParen(), cst.RightParen())])


def fitted(ledger: Ledger, node: cst.BaseExpression, before: str, after: str) -> cst.BaseExpression:
    """The expression, fit to stand between two stretches of code."""
    code = code_of(node)
    # What can take an attribute fits anywhere, but for a brace at the start of an f-string's field.
    if (_fits("", code, " ._") and not code.startswith("{")) or _fits(before, code, after):
        return node
    return parenthesised(ledger, node)


def wrapped(ledger: Ledger, node: cst.BaseExpression, build: Build) -> cst.BaseExpression:
    """`build(node)`. The node's parentheses go around the result, except a pair that it needs."""
    bare, pairs = ungrouped(ledger, node)
    before, _, after = code_of(build(cst.Name("__operand__"))).partition("__operand__")
    is_number = isinstance(bare, cst.BaseNumber)  # `0.5.detach()` parses, but reads badly
    if is_number or not _fits(f"({before}", code_of(bare), f"{after})"):
        bare = grouped(ledger, bare, [pairs.pop(0)]) if pairs else parenthesised(ledger, bare)
    return grouped(ledger, build(bare), pairs)


def called(ledger: Ledger, function: cst.BaseExpression, node: cst.BaseExpression) -> cst.Call:
    """`function(node)`. A pair of parentheses around the node becomes the call's."""
    bare, pairs = ungrouped(ledger, node)
    left, right = pairs.pop() if pairs else (cst.LeftParen(), cst.RightParen())
    value = fitted(ledger, grouped(ledger, bare, pairs), "_(", ")")
    argument = cst.Arg(value, whitespace_after_arg=right.whitespace_before)
    return cst.Call(function, [argument], whitespace_before_args=left.whitespace_after)


def _fits(before: str, code: str, after: str) -> bool:
    bare = shape(f"{before}{code}{after}")
    return bare is not None and bare == shape(f"{before}({code}){after}")
