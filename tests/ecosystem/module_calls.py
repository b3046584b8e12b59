"""Which calls visibly run a torch module.

The callee is a name or a field of `self`, and every assignment to it (in the function, else at
the top of the file; for a field, in the class) builds a module or moves that module to a device.
A module is built by `nn.Something(...)`, or by a class of the file that derives from one and has
no `__call__` of its own.
"""

import ast
from collections.abc import Iterable

from .syntax import dotted, method, own_nodes

_NOT_CALLABLE = ("Parameter", "Buffer", "ModuleList", "ModuleDict")
_MOVES = ("to", "cuda", "cpu", "train", "eval", "float", "double", "half")


class Modules:
    def __init__(self, tree: ast.Module) -> None:
        self._classes: set[str] = set()
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and any(map(self._is_class, node.bases)):
                members = {getattr(member, "name", None) for member in node.body}
                if "__call__" not in members:
                    self._classes.add(node.name)
        self._globals = self._bindings(own_nodes(tree))
        self._fields: dict[ast.ClassDef | None, dict[str, bool]] = {None: {}}

    def calls(self, scope: ast.AST, owner: ast.ClassDef | None) -> list[ast.Call]:
        if owner not in self._fields:
            self._fields[owner] = self._bindings(ast.walk(owner))
        fields = self._fields[owner]
        visible = self._globals | self._bindings(own_nodes(scope))
        visible |= {name: known for name, known in fields.items() if name.startswith("self.")}
        calls = (node for node in own_nodes(scope) if isinstance(node, ast.Call))
        return [call for call in calls if visible.get(dotted(call.func))]

    def _bindings(self, nodes: Iterable[ast.AST]) -> dict[str, bool]:
        """For each name bound here, whether it only ever holds a module."""
        values: dict[ast.AST, ast.expr] = {}
        bound: dict[str, bool] = {}
        for node in nodes:
            if isinstance(node, ast.Assign):
                values |= dict.fromkeys(node.targets, node.value)
            elif isinstance(node, ast.arg):
                bound[node.arg] = False
            elif isinstance(getattr(node, "ctx", None), ast.Store) and (name := dotted(node)):
                value = values.get(node)
                while method(value) in _MOVES:
                    value = value.func.value
                if dotted(value) != name:
                    is_built = isinstance(value, ast.Call) and self._is_class(value.func)
                    bound[name] = is_built and bound.get(name, True)
        return bound

    def _is_class(self, node: ast.expr) -> bool:
        name = dotted(node) or ""
        package, _, last = name.rpartition(".")
        if package in ("nn", "torch.nn"):
            return last[0].isupper() and not last.startswith(_NOT_CALLABLE)
        return name in self._classes
