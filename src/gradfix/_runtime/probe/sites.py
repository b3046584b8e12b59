"""Puts calls of the observer round the expressions of the project's code, as it is compiled.

Each call hands its value on and has returned before the program uses it, so stacks, line numbers
and results stay as they were. A site is `LINE:COLUMN:END_LINE:END_COLUMN:PATH`.
"""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import Any

SEEN, GIVEN, KEPT = "__gradfix_seen__", "__gradfix_given__", "__gradfix_kept__"
WROTE, MADE = "__gradfix_wrote__", "__gradfix_made__"
OWNER = -1  # in place of an argument's position: the object of an attribute or an item

_KEEPING = ("append", "appendleft", "add", "extend", "update", "put", "insert")
_COMPILERS = ("jit", "vectorize", "kernel", "script")  # some read the bytecode, and reject a call
_INTERPRETED = ("len", "range", "enumerate", "zip", "isinstance", "print", "super", "min", "max")
_OWN_OBJECTS = ("self", "torch", "nn", "F", "np")


def observed(text: str, path: str, filename: str) -> Any:
    """The code object."""
    if "numba" not in text:
        with suppress(RecursionError):
            tree = ast.fix_missing_locations(_Sites(path).visit(ast.parse(text, filename)))
            return compile(tree, filename, "exec", dont_inherit=True)
    return compile(text, filename, "exec", dont_inherit=True)


class _Sites(ast.NodeTransformer):
    def __init__(self, path: str) -> None:
        self._path = path

    def _call(self, name: str, at: Any, *arguments: Any) -> Any:
        site = f"{at.lineno}:{at.col_offset}:{at.end_lineno}:{at.end_col_offset}:{self._path}"
        given = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in (site, *arguments)]
        return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), given, []), at)

    def _statement(self, name: str, at: Any, *arguments: Any) -> ast.stmt:
        return ast.copy_location(ast.Expr(self._call(name, at, *arguments)), at)

    def _result(self, node: Any) -> Any:
        """Of a formula, only the whole is looked at."""
        inner = self.visit(node)
        return self._call(SEEN, node, inner) if isinstance(node, ast.BinOp) else inner

    def visit_Call(self, node: ast.Call) -> Any:
        callee = node.func
        if isinstance(callee, ast.Name) and callee.id in _INTERPRETED:
            return self.generic_visit(node)
        method = callee.attr if isinstance(callee, ast.Attribute) else ""
        if isinstance(callee, ast.Attribute):
            is_own = _is_own(callee.value)
            owner = self._result(callee.value)
            callee.value = owner if is_own else self._call(GIVEN, node, OWNER, owner)
        elif isinstance(callee, ast.Name):
            node.func = self._call(SEEN, callee, callee)
        else:
            node.func = self.visit(callee)
        node.args = [self._argument(node, i, value, method) for i, value in enumerate(node.args)]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        writes = method.endswith("_") and not method.endswith("__")
        return self._call(WROTE if writes else SEEN, node, node)

    def _argument(self, call: ast.Call, position: int, node: ast.expr, method: str) -> Any:
        value = self._result(node)
        if isinstance(node, (ast.Constant, ast.Starred)) or position > 1:
            return value
        if method in _KEEPING:
            return self._call(KEPT, call, value)
        return self._call(GIVEN, call, position, value)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if not isinstance(node.ctx, ast.Load) or _is_own(node.value):
            return self.generic_visit(node)
        node.value = self._call(GIVEN, node, OWNER, self.visit(node.value))
        return self._call(SEEN, node, node)

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load):
            return self.generic_visit(node)
        is_key = isinstance(node.slice, (ast.Name, ast.Attribute, ast.Subscript, ast.Call))
        node.value = self._call(GIVEN, node, OWNER, self.visit(node.value))
        key = self.visit(node.slice)
        node.slice = self._call(GIVEN, node, 0, key) if is_key else key
        return self._call(SEEN, node, node)

    def visit_Return(self, node: ast.Return) -> Any:
        node.value = node.value and self._result(node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        for target in node.targets:
            if isinstance(target, ast.Subscript):
                target.value = self._call(WROTE, node, target.value)
        node.value = self._result(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        """Only a variable is read a second time: anything else might run the program's code."""
        node.value, target = self._call(KEPT, node, self._result(node.value)), node.target
        owner = target if isinstance(target, ast.Name) else target.value
        key: Any = getattr(target, "slice", None) or getattr(target, "attr", None)
        if not isinstance(owner, ast.Name):
            return node
        keys = [key] if isinstance(key, (str, ast.Name, ast.Constant)) else []
        return [self._statement(WROTE, node, ast.Name(owner.id, ast.Load()), *keys), node]

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self._result(node.value)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        if any(word in ast.dump(d) for d in node.decorator_list for word in _COMPILERS):
            return node
        holder: Any = self.generic_visit(ast.Module(node.body, []))
        node.body = holder.body
        if node.name == "__init__":
            start = int(ast.get_docstring(node) is not None)
            node.body.insert(start, self._statement(MADE, node.body[0]))
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        holder: Any = self.generic_visit(ast.Module(node.body, []))
        node.body = holder.body
        return node

    def visit_AsyncFunctionDef(self, node: Any) -> Any:
        return self.visit_FunctionDef(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        return node

    def visit_match_case(self, node: Any) -> Any:
        holder: Any = self.generic_visit(ast.Module(node.body, []))
        node.body = holder.body
        return node


def _is_own(node: ast.expr) -> bool:
    """What the interpreter knows without a run."""
    while isinstance(node, ast.Attribute) and getattr(node.value, "id", "") != "self":
        node = node.value
    return isinstance(node, ast.Name) and node.id in _OWN_OBJECTS
