"""Which `.detach()` calls a program evidently needs, judged by names alone.

`x.detach()` is needed if it stands in the arguments of a call, that call's result reaches a later
backward pass in the same function, and the same `x` reaches another backward pass undetached: in
that function or, for a field of `self`, in its class. Without the detach the two share a graph.

"Reaches" follows assignments from top to bottom, blind to branches and loops. It stops at
`detach`, `item`, `data` and `no_grad`.
"""

import ast
from collections.abc import Hashable

from .syntax import dotted, method, own_nodes

Origins = set[Hashable]  # detach calls, assignments of names, and the names of fields


class _Flow:
    def __init__(self, scope: ast.AST) -> None:
        self.backwards: list[Origins] = []
        self.detached: dict[ast.Call, Hashable] = {}
        self._origins: dict[str, Origins] = {}
        self._latest: dict[str, Hashable] = {}
        untracked = {inner for node in own_nodes(scope) for inner in _without_grad(node)}
        for node in own_nodes(scope):
            match node:
                case ast.Assign(targets, value) if node in untracked:
                    self._forget(targets)
                case ast.Assign(targets, value):
                    self._assign(targets, self._of(value))
                case ast.AugAssign(target, _, value):
                    self._assign([target], self._of(value) | self._of(target))
                case ast.Expr(value) if method(value) == "backward":
                    self.backwards.append(self._of(value))

    def _forget(self, targets: list[ast.expr]) -> None:
        for name in _names(targets):
            self._origins[name] = set()
            self._latest[name] = object()

    def _assign(self, targets: list[ast.expr], origins: Origins) -> None:
        for name in _names(targets):
            self._latest[name] = name if name.startswith("self.") else object()
            self._origins[name] = origins | {self._latest[name]}

    def _of(self, node: ast.AST, is_argument: bool = False) -> Origins:
        match node:
            case ast.Call(ast.Attribute(value, "detach"), [], []):
                if is_argument and (name := dotted(value)):
                    self.detached[node] = self._latest.get(name, name)
                return {node}
            case ast.Attribute(_, "data" | "item" | "shape" | "size"):
                return set()
            case ast.Call(function, arguments, keywords):
                passed = (self._of(argument, True) for argument in (*arguments, *keywords))
                return self._of(function, is_argument).union(*passed)
        if (name := dotted(node)) in self._origins:
            return self._origins[name]
        inner = (self._of(child, is_argument) for child in ast.iter_child_nodes(node))
        return ({name} if name else set()).union(*inner)


def _without_grad(node: ast.AST) -> list[ast.AST]:
    items = node.items if isinstance(node, ast.With) else []
    is_off = any(method(item.context_expr) in ("no_grad", "inference_mode") for item in items)
    return list(ast.walk(node)) if is_off else []


def _names(targets: list[ast.expr]) -> list[str]:
    flat = [part for target in targets for part in getattr(target, "elts", [target])]
    return [name for part in flat if (name := dotted(part))]


def needed_detaches(scope: ast.AST, owner: ast.ClassDef | None) -> list[ast.Call]:
    if not {"detach", "backward"} <= set(map(method, own_nodes(scope))):
        return []
    flow = _Flow(scope)
    methods = [m for m in owner.body if isinstance(m, ast.FunctionDef)] if owner else []
    elsewhere = [origins for m in methods if m is not scope for origins in _Flow(m).backwards]
    return [
        call
        for call, value in flow.detached.items()
        if any(call in origins for origins in flow.backwards)
        and any(
            value in origins and call not in origins
            for origins in flow.backwards + (elsewhere if str(value).startswith("self.") else [])
        )
    ]
