"""`x` becomes `x.detach()`, or a comprehension that detaches the items of a container."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Sequence
from itertools import chain, count

import libcst as cst

from gradfix._rewrite import nodes, snippets
from gradfix._rewrite.codemods.base import (
    ExpressionCodemod,
    Phase,
)
from gradfix._rewrite.edits import Container, Detach
from gradfix._rewrite.errors import RewriteError
from gradfix._rewrite.ledger import Ledger
from gradfix._rewrite.parentheses import wrapped

_USUAL_NAMES = {"list": "item", "tuple": "part", "dict": "value"}
_SINGULARS = (
    (r"(.+)_(?:list|tuple|dict)", r"\1"),
    (r"(.{2,})ies", r"\1y"),
    (r"(.+(?:ss|tch|nch|sh|ox))es", r"\1"),
    (r"(.*[^s_])(?<!ia)(?<!xi)(?<!ice)(?<!u)s", r"\1"),
)


class DetachCodemod(ExpressionCodemod[Detach]):
    phase = Phase.WRAP

    def leave_expression(self, node: cst.BaseExpression) -> cst.BaseExpression:
        return _detached(self.ledger, node, self.edit.nesting, self.edit.keep_grad)


def detached_code(code: str, nesting: Sequence[Container]) -> str:
    """For new code that holds a detached value."""
    return nodes.code_of(_detached(Ledger(), snippets.expression(code), nesting, keep_grad=False))


def _detached(
    ledger: Ledger, node: cst.BaseExpression, nesting: Sequence[Container], keep_grad: bool
) -> cst.BaseExpression:
    parts = list(nodes.walk(node)) if nesting else []
    if any(isinstance(part, cst.NamedExpr) for part in parts):
        raise RewriteError("Python allows no `:=` in what a comprehension runs over")
    taken = {part.value for part in parts if isinstance(part, cst.Name)}
    last = node.attr if isinstance(node, cst.Attribute) else node
    name = last.value if isinstance(last, cst.Name) else ""
    return wrapped(ledger, node, lambda bare: _built(bare, name, nesting, keep_grad, set(taken)))


def _built(
    operand: cst.BaseExpression,
    name: str,
    nesting: Sequence[Container],
    keep_grad: bool,
    taken: set[str],
) -> cst.BaseExpression:
    if not nesting:
        detached = _method(operand, "detach")
        return _method(detached, "requires_grad_") if keep_grad else detached
    item = _fresh([*_singular(name), _USUAL_NAMES[nesting[0]]], taken)
    element = _built(cst.Name(item), item, nesting[1:], keep_grad, taken)
    if nesting[0] == "dict":
        key = _fresh(["key"], taken)
        pair = cst.Tuple([cst.Element(cst.Name(each)) for each in (key, item)], lpar=[], rpar=[])
        return cst.DictComp(cst.Name(key), element, cst.CompFor(pair, _method(operand, "items")))
    loop = cst.CompFor(cst.Name(item), operand)
    if nesting[0] == "list":
        return cst.ListComp(element, loop)
    return cst.Call(cst.Name("tuple"), [cst.Arg(cst.GeneratorExp(element, loop, lpar=[], rpar=[]))])


def _method(receiver: cst.BaseExpression, name: str) -> cst.Call:
    return cst.Call(cst.Attribute(receiver, cst.Name(name)))


def _singular(name: str) -> list[str]:
    for plural, singular in _SINGULARS:
        if match := re.fullmatch(plural, name):
            return [match.expand(singular)]
    return []


def _fresh(wishes: list[str], taken: set[str]) -> str:
    name = next(
        name
        for name in chain(wishes, (f"{wishes[-1]}{number}" for number in count(2)))
        if not (name in taken or keyword.iskeyword(name) or hasattr(builtins, name))
    )
    taken.add(name)
    return name
