"""Under autocast, autograd saves cast copies of weights, and outputs have other dtypes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._autograd.graph import Node
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._torch import modules


def blocks_around(statement: Execution) -> Iterator[ast.Call]:
    """The `autocast(...)` of each `with` that this statement runs in."""
    outwards = (outer for caller in statement.stack() for outer in caller.nesting())
    for around in (outer for outer in outwards if outer is not statement):
        for item in around.node.items if isinstance(around.node, ast.With) else ():
            call = item.context_expr
            if isinstance(call, ast.Call) and syntax.last_name(call.func) == "autocast":
                yield call


def is_sure_to_cast(call: ast.Call) -> bool:
    flags = (keyword.value for keyword in call.keywords if keyword.arg == "enabled")
    return all(isinstance(flag, ast.Constant) and flag.value for flag in flags)


def saves_copies(node: Node) -> bool:
    """Whether a step leaves what this node saved as it was. Norms keep their own weights."""
    names = [modules.layer_name(weight.term) for _, weight in node.layers]
    is_cast = bool(names) and all(name.startswith(("Linear", "Conv")) for name in names)
    return is_cast and any(map(is_sure_to_cast, blocks_around(node.term.by)))
