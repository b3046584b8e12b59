"""How tightly an expression binds, and how tightly its place needs it to."""

from __future__ import annotations

import ast
from enum import IntEnum, auto

from gradfix._source import parsing
from gradfix._source.reading import UnreadableError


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


# By class name, as libcst and `ast` each spell it.
_KINDS = {
    Level.GENERATOR: "GeneratorExp",
    Level.WALRUS: "NamedExpr",
    Level.YIELD: "Yield",
    Level.TUPLE: "Tuple",
    Level.LAMBDA: "Lambda",
    Level.CONDITIONAL: "IfExp",
    Level.OR: "Or",
    Level.AND: "And",
    Level.NOT: "Not",
    Level.COMPARISON: "Comparison",
    Level.BIT_OR: "BitOr",
    Level.BIT_XOR: "BitXor",
    Level.BIT_AND: "BitAnd",
    Level.SHIFT: "LeftShift RightShift LShift RShift",
    Level.SUM: "Add Subtract Sub",
    Level.PRODUCT: "Multiply Divide FloorDivide Modulo MatrixMultiply "
    "Mult Div FloorDiv Mod MatMult",
    Level.SIGN: "Plus Minus BitInvert UAdd USub Invert",
    Level.POWER: "Power Pow",
    Level.AWAIT: "Await",
    Level.NUMBER: "Integer Float Imaginary",
}
_LEVELS = {kind: level for level, kinds in _KINDS.items() for kind in kinds.split()}


def _level(node: object) -> Level:
    return _LEVELS.get(type(node).__name__, Level.ATOM)


def level_of(code: str) -> Level:
    if _is_plain_atom(code):
        return Level.ATOM
    from gradfix._rewrite import fragments

    node = fragments.parse_expression(code)
    return Level.ATOM if len(node.lpar) > 1 else _level(getattr(node, "operator", node))


def _is_plain_atom(code: str) -> bool:
    """Most edited code is. Importing libcst to learn so would cost more than all the analysis."""
    try:
        (statement,) = parsing.parse(code).body
    except (UnreadableError, ValueError):
        return False
    atoms = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)
    return isinstance(statement, ast.Expr) and isinstance(statement.value, atoms)


def right_of(operator: ast.operator) -> Level:
    return Level.SIGN if isinstance(operator, ast.Pow) else Level(_level(operator) + 1)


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
            return _level(parent.op)
        case ast.BoolOp():
            return Level(_level(parent.op) + 1)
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
