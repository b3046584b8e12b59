"""Arithmetic: folded on constants and counters, logged on everything else."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Choice, Const, Count, Kind, Seq, Table, Term, Value

if TYPE_CHECKING:
    from gradfix._interp.records import Operand

NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.BitAnd: "and_", ast.BitOr: "or_",
    ast.BitXor: "xor", ast.LShift: "lshift", ast.RShift: "rshift", ast.USub: "neg",
    ast.UAdd: "pos", ast.Invert: "invert",
}  # fmt: skip
_LARGEST_FOLDED = 1 << 40
_LONGEST_REPEAT = 16


def operate(
    m: Machine,
    name: str,
    values: Sequence[Value],
    node: ast.expr | ast.stmt,
    operands: Sequence[Operand] = (),
) -> Value:
    for index, value in enumerate(values):
        if type(value) is Choice and not any(isinstance(v, Term) for _, v in value.options):

            def with_option(option: Value, index: int = index) -> Value:
                chosen = [*values[:index], option, *values[index + 1 :]]
                return operate(m, name, chosen, node, operands)

            if not any(isinstance(other, Term) for other in values):
                return m.each(value, with_option)
    if not isinstance(values[0], Term) and (folded := _fold(m, name, values)) is not None:
        return folded
    values = m.snapshots(values, node)
    term = m.emit(Kind.OPERATOR, node, name, args=values, operands=operands)
    return m.identify(term, name, *map(m.identity, values))


def _fold(m: Machine, name: str, values: Sequence[Value]) -> Value | None:
    left, right = values[0], values[-1]
    if name == "or_" and isinstance(left, Table):
        joined = m.call_method(left, "copy", Call(m.execution.node, []))
        m.call_method(joined, "update", Call(m.execution.node, [right]))
        return joined
    if isinstance(left, Seq) or isinstance(right, Seq):
        return _join(m, name, left, right)
    if isinstance(left, Const) and isinstance(left.value, str) and isinstance(right, Count):
        right = Const(right.witness)  # so that names built in two loops agree
    if isinstance(left, Const) and isinstance(right, Const):
        return _compute(name, [left.value, right.value][: len(values)])
    if isinstance(right, Count) and isinstance(left, Const) and name in ("add", "mul"):
        left, right = right, left
    if not isinstance(left, Count):
        return None
    if name == "mod":
        is_known = isinstance(right, Const) or left.witness == 0
        if not left.is_exact or not is_known:
            return None
        return _compute(name, [left.witness, right.value if isinstance(right, Const) else 1])
    if isinstance(right, Const) and type(right.value) is int and name in ("add", "sub"):
        shift = right.value if name == "add" else -right.value
        offset = left.offset + shift if left.trip else 0
        return Count(
            left.witness + shift, left.is_exact, left.family, left.is_lower_bound, left.trip, offset
        )
    if not isinstance(right, (Const, Count)):
        return None
    other = right.value if isinstance(right, Const) else right.witness
    result = _compute(name, [left.witness, other][: len(values)])
    if left.is_exact and (isinstance(right, Const) or right.is_exact):
        return result
    if result is None or type(result.value) is not int:
        return None
    return Count(result.value, False, (name, left.family, m.identity(right)), is_lower_bound=False)


def _compute(name: str, numbers: list[Any]) -> Const | None:
    grows = name in ("pow", "lshift") or (
        name == "mul" and any(isinstance(n, str) for n in numbers)
    )
    sizes = [abs(n) for n in numbers if isinstance(n, (int, float))]
    if any(size > (64 if grows else _LARGEST_FOLDED) for size in sizes):
        return None
    if any(isinstance(n, (str, bytes)) and len(n) > 200 for n in numbers):
        return None
    function: Callable[..., Any] | None = getattr(operator, name, None)
    try:
        return Const(function(*numbers)) if function else None
    except (ArithmeticError, TypeError, ValueError, MemoryError):
        return None


def _join(m: Machine, name: str, left: Value, right: Value) -> Value | None:
    if name == "add" and isinstance(left, Seq) and isinstance(right, Seq):
        entries = left.entries + right.entries
        return Seq(left.kind, entries, m.time, left.is_exact and right.is_exact)
    if name != "mul":
        return None
    items, times = (left, right) if isinstance(left, Seq) else (right, left)
    if not isinstance(items, Seq) or len(items.entries) > _LONGEST_REPEAT:
        return None
    if isinstance(times, Const) and type(times.value) is int and times.value <= _LONGEST_REPEAT:
        return Seq(items.kind, items.entries * times.value, m.time, items.is_exact)
    return Seq(items.kind, items.entries * 3, m.time, is_exact=False)


def widened(m: Machine, before: Value, after: Value) -> Value:
    """A number updated from itself on a generic trip stands for many values."""
    if not m.lateness or isinstance(after, Term):
        return after
    if isinstance(after, Choice):
        return m.each(after, lambda option: widened(m, before, option))
    if isinstance(after, Count) and not after.is_exact:
        falls = isinstance(before, Count) and after.witness < before.witness
        return Count(after.witness, False, after.family, after.is_lower_bound and not falls)
    number = after.witness if isinstance(after, Count) else getattr(after, "value", None)
    if type(number) is int:
        earlier = before.value if isinstance(before, Const) else None
        rises = isinstance(earlier, int) and earlier <= number
        return Count(number, False, m.execution, is_lower_bound=rises)
    return m.unknown(m.execution.node) if isinstance(number, float) else after
