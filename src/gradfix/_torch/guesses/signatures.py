"""What a function's signature says about an argument that comes from an unseen caller."""

from __future__ import annotations

import ast

from gradfix._interp import syntax
from gradfix._torch.guesses import by_name

_NO_TENSORS = frozenset({"bool", "int", "str", "bytes", "Path", "device", "dtype", "ndarray"})
_HOLDERS = frozenset({"Optional", "Union", "Sequence", "List", "Tuple", "list", "tuple"})


def is_plain(function: ast.AST, name: str) -> bool:
    """Whether this parameter takes a setting or a data set, and so brings no graph."""
    if not isinstance(function, syntax.FUNCTIONS):
        return False
    positional = [*function.args.posonlyargs, *function.args.args]
    # Elsewhere, a zero, a one or a `float` may well stand for a term or a factor of the loss.
    takes_numbers = function.name == "__init__"
    default = syntax.defaults(function).get(name)
    declared = next(
        (p.annotation for p in (*positional, *function.args.kwonlyargs) if p.arg == name), None
    )
    if declared is not None:
        names = _NO_TENSORS | {"float"} if takes_numbers else _NO_TENSORS
        if _allows_only(declared, names):
            return True
        if not _allows_only(declared, _NO_TENSORS | {"float"}):
            return False
    if by_name.takes_data_set(function.name, [p.arg for p in positional], name):
        return True
    return default is not None and _is_setting(default, allows_neutral=takes_numbers)


def _is_setting(default: ast.expr, *, allows_neutral: bool) -> bool:
    match default:
        case ast.Constant(bool() | str()):
            return True
        case ast.Constant(int() | float() as number):
            return allows_neutral or number not in (0, 1)
        case ast.UnaryOp(operand=operand):
            return _is_setting(operand, allows_neutral=allows_neutral)
        case ast.Tuple(items) | ast.List(items):
            are_literals = all(_is_setting(item, allows_neutral=True) for item in items)
            return are_literals and any(
                _is_setting(i, allows_neutral=allows_neutral) for i in items
            )
    return False


def _allows_only(annotation: ast.expr, names: frozenset[str]) -> bool:
    match annotation:
        case ast.Constant(value):
            return value is None or value is ...
        case ast.BinOp(left, ast.BitOr(), right):
            return _allows_only(left, names) and _allows_only(right, names)
        case ast.Subscript(holder, _) if syntax.last_name(holder) == "Literal":
            return True
        case ast.Subscript(holder, inner) if syntax.last_name(holder) in _HOLDERS:
            parts = inner.elts if isinstance(inner, ast.Tuple) else [inner]
            return all(_allows_only(part, names) for part in parts)
    return syntax.last_name(annotation) in names
