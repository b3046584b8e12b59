"""The statements that put one more entry into a container on each trip of a loop."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.trace import Trace
from gradfix._diagnosis.evaluations import values_of
from gradfix._interp import syntax
from gradfix._interp.records import Execution, Loop, Trip
from gradfix._interp.values import Count, Instance, Seq, Table, Term, Value


class Deposit(NamedTuple):
    statement: Execution
    holder: ast.expr | None  # None for a comprehension
    entry: ast.expr
    loops: Sequence[Loop]  # each trip of which makes the container grow


def deposits(trace: Trace) -> Iterator[Deposit]:
    for items, call, statement in trace.appends:
        if len(call.operands) == 2 and (loops := _outlived_by(items.born, statement)):
            yield Deposit(statement, call.operands[0][0], call.operands[1][0], loops)
    for statement in trace.executions:
        if statement.trip is not None and (deposit := _written_out(trace, statement)):
            yield deposit
    trips = {node.term.trip for node in trace.nodes if node.weights}
    running = {trip.loop for inner in trips if inner is not None for trip in inner.stack()}
    for loop in sorted(running, key=lambda loop: loop.trips[0].start):
        if not loop.is_listed and (entry := _element(loop)):
            yield Deposit(loop.by, None, entry, [loop])


def _written_out(trace: Trace, statement: Execution) -> Deposit | None:
    key: ast.expr | None = None
    entry: ast.expr
    match statement.node:
        case ast.Expr(
            ast.Call(ast.Attribute(holder, "extend"), [ast.List() | ast.Tuple() as entry])
        ):
            pass
        case ast.Expr(ast.Call(ast.Attribute(holder, "insert" | "appendleft"), [*_, entry])):
            pass
        case ast.AugAssign(holder, ast.Add(), ast.List() as entry):
            pass
        case ast.Assign([target], ast.BinOp(holder, ast.Add(), ast.List() as entry)):
            if ast.unparse(target) != ast.unparse(holder):
                return None
        case ast.Assign([ast.Subscript(holder, key)], entry):
            pass
        case _:
            return None
    held = [b.owner for b in statement.writes if key is not None and b.owner is not None]
    births = [_birth(trace, value) for value in held or values_of(trace, holder, statement)]
    if not births or None in births:
        return None
    loops = _outlived_by(max(born or 0 for born in births), statement)
    if key is not None:
        loops = [loop for loop in loops if _differs_by_trip(key, statement, loop)]
    return Deposit(statement, holder, entry, loops) if loops else None


def _birth(trace: Trace, holder: Value) -> int | None:
    if isinstance(holder, Instance) and holder.contents is not None:
        return holder.contents.born
    if isinstance(holder, Seq | Table):
        return holder.born
    return holder.time if isinstance(holder, Term) and trace.tensor(holder).is_tensor else None


def _outlived_by(born: int, statement: Execution) -> list[Loop]:
    trips: Iterator[Trip] = statement.trip.stack() if statement.trip else iter(())
    return [trip.loop for trip in trips if trip.number and trip.start > born]


def _differs_by_trip(key: ast.expr, statement: Execution, loop: Loop) -> bool:
    """Whether it is made of this loop's variable or counter, and does not wrap round."""
    parts = list(syntax.walk(key))
    if any(isinstance(getattr(part, "op", None), ast.Mod) for part in parts):
        return False
    return any(
        binding.by is loop.by
        or (isinstance(binding.value, Count) and getattr(binding.by.trip, "loop", None) is loop)
        for node, binding in statement.reads
        if node in parts
    )


def _element(loop: Loop) -> ast.expr | None:
    """What a comprehension keeps of each trip. A generator keeps it only if it is summed."""
    node = loop.node
    if isinstance(node, ast.DictComp):
        return node.value
    if isinstance(node, ast.ListComp):
        return node.elt
    if isinstance(node, ast.GeneratorExp):
        for call in syntax.walk(loop.by.node):
            if isinstance(call, ast.Call) and node in call.args:
                return node.elt if syntax.last_name(call.func) in ("sum", "list", "tuple") else None
    return None
