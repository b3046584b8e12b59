"""The comprehension that detaches each item of a container."""

from __future__ import annotations

import builtins
import keyword
import re
from collections.abc import Sequence
from itertools import chain, count

import libcst as cst

from gradfix._rewrite import fragments, lexing
from gradfix._rewrite.edits import Container
from gradfix._rewrite.errors import RewriteError

_HOLE = "__operand__"
_USUAL_NAMES = {"list": "item", "tuple": "part", "dict": "value"}
_SINGULARS = (
    (r"(.+)_(?:list|tuple|dict)", r"\1"),
    (r"(.{2,})ies", r"\1y"),
    (r"(.+(?:ss|tch|nch|sh|ox))es", r"\1"),
    (r"(.*[^s_])(?<!ia)(?<!xi)(?<!ice)(?<!u)s", r"\1"),
)


def item_by_item(code: str, nesting: Sequence[Container], keep_grad: bool) -> tuple[str, str]:
    """What to put before and after `code`."""
    if ":=" in lexing.without_strings(code):
        raise RewriteError("Python allows no `:=` in what a comprehension runs over")
    taken = set(re.findall(r"\w+", code))
    last_name = re.search(r"(?:^|\.)([^\W\d]\w*)$", code)
    tree = _detached(cst.Name(_HOLE), last_name[1] if last_name else "", nesting, keep_grad, taken)
    before, _, after = fragments.code_of(tree).rpartition(_HOLE)
    return before, after


def _detached(
    operand: cst.Name, name: str, nesting: Sequence[Container], keep_grad: bool, taken: set[str]
) -> cst.BaseExpression:
    if not nesting:
        detached = _method(operand, "detach")
        return _method(detached, "requires_grad_") if keep_grad else detached
    item = _fresh([*_singular(name), _USUAL_NAMES[nesting[0]]], taken)
    element = _detached(item, item.value, nesting[1:], keep_grad, taken)
    if nesting[0] == "dict":
        key = _fresh(["key"], taken)
        pair = cst.Tuple([cst.Element(key), cst.Element(item)], lpar=[], rpar=[])
        return cst.DictComp(key, element, cst.CompFor(pair, _method(operand, "items")))
    loop = cst.CompFor(item, operand)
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


def _fresh(wishes: list[str], taken: set[str]) -> cst.Name:
    name = next(
        name
        for name in chain(wishes, (f"{wishes[-1]}{number}" for number in count(2)))
        if not (name in taken or keyword.iskeyword(name) or hasattr(builtins, name))
    )
    taken.add(name)
    return cst.Name(name)
