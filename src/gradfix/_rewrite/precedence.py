"""How tightly an expression binds, and how tightly its place needs it to."""

from __future__ import annotations

import ast
from enum import IntEnum, auto

import libcst as cst

from gradfix._rewrite import fragments


class Level(IntEnum):
    GENERATOR = auto()
    WALRUS = auto()
    YIELD = auto()
    TUPLE = auto()
    LAMBDA = auto()
    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    AWAIT = auto()
    NUMBER = auto()  # `1.detach()` does not parse
    ATOM = auto()


_KINDS: dict[Level, tuple[type, ...]] = {
    Level.GENERATOR: (cst.GeneratorExp,),
    Level.WALRUS: (cst.NamedExpr,),
    Level.YIELD: (cst.Yield,),
    Level.TUPLE: (cst.Tuple,),
    Level.LAMBDA: (cst.Lambda,),
    Level.CONDITIONAL: (cst.IfExp,),
    Level.OR: (cst.Or, ast.Or),
    Level.AND: (cst.And, ast.And),
    Level.NOT: (cst.Not, ast.Not),
    Level.COMPARISON: (cst.Comparison,),
    Level.BIT_OR: (cst.BitOr, ast.BitOr),
    Level.BIT_XOR: (cst.BitXor, ast.BitXor),
    Level.BIT_AND: (cst.BitAnd, ast.BitAnd),
    Level.SHIFT: (cst.LeftShift, cst.RightShift, ast.LShift, ast.RShift),
    Level.SUM: (cst.Add, cst.Subtract, ast.Add, ast.Sub),
    Level.PRODUCT: (
        *(cst.Multiply, cst.Divide, cst.FloorDivide, cst.Modulo, cst.MatrixMultiply),
        *(ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.MatMult),
    ),
    Level.SIGN: (cst.Plus, cst.Minus, cst.BitInvert, ast.UAdd, ast.USub, ast.Invert),
    Level.POWER: (cst.Power, ast.Pow),
    Level.AWAIT: (cst.Await,),
    Level.NUMBER: (cst.Integer, cst.Float, cst.Imaginary),
}
_LEVELS = {kind: level for level, kinds in _KINDS.items() for kind in kinds}


def level_of(code: str) -> Level:
    node = fragments.parse_expression(code)
    if len(node.lpar) > 1:
        return Level.ATOM
    return _LEVELS.get(type(getattr(node, "operator", node)), Level.ATOM)


def right_of(operator: ast.operator) -> Level:
    return Level.SIGN if isinstance(operator, ast.Pow) else Level(_LEVELS[type(operator)] + 1)


def fits(level: Level, node: ast.expr, parent: ast.AST) -> bool:
    """Whether an expression of this level can stand for `node` without parentheses."""
    if level is Level.WALRUS:
        # The one kind that is out of order: fine as an argument, but not as an assigned value.
        is_argument = isinstance(parent, ast.Call) and node is not parent.func
        return is_argument or isinstance(parent, ast.If | ast.While)
    return level >= _needed(node, parent)


def _needed(node: ast.expr, parent: ast.AST) -> Level:
    match parent:
        case ast.Attribute() | ast.Await():
            return Level.ATOM
        case ast.Call(func=head) | ast.Subscript(value=head) if head is node:
            return Level.ATOM
        case ast.BinOp(op=operator) if node is parent.right:
            return right_of(operator)
        case ast.BinOp(op=ast.Pow()):
            return Level.AWAIT
        case ast.BinOp() | ast.UnaryOp():
            return _LEVELS[type(parent.op)]
        case ast.BoolOp():
            return Level(_LEVELS[type(parent.op)] + 1)
        case ast.Compare() | ast.Starred():
            return Level.BIT_OR
        case ast.Dict() if (None, node) in zip(parent.keys, parent.values, strict=True):
            return Level.BIT_OR
        case ast.IfExp() if node is not parent.orelse:
            return Level.OR
        case ast.comprehension():
            return Level.TUPLE if node is parent.target else Level.OR
        case ast.FormattedValue():
            return Level.CONDITIONAL
        case ast.Assign() | ast.AugAssign() | ast.Expr():
            return Level.YIELD
        case ast.Return() | ast.For() | ast.AsyncFor() | ast.Subscript():
            return Level.TUPLE
    return Level.LAMBDA
