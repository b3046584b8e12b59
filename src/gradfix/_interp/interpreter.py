"""Wires the parts of the interpreter to one machine."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradfix._interp import assignments, calls, classes, loops, statements
from gradfix._interp.expressions import EVALUATORS
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Value


class Interpreter(Machine):
    def evaluate(self, node: ast.expr) -> Value:
        evaluator = EVALUATORS.get(type(node))
        return evaluator(self, node) if evaluator else self.unknown(node)

    def run_block(self, block: Sequence[ast.stmt]) -> None:
        statements.run_block(self, block)

    def assign(self, target: ast.expr, value: Value) -> None:
        assignments.assign(self, target, value)

    def call(self, callee: Value, call: Call) -> Value:
        return calls.call_value(self, callee, call)

    def call_method(self, receiver: Value, name: str, call: Call) -> Value:
        return calls.call_method(self, receiver, name, call)

    def attribute(self, value: Value, name: str, node: ast.expr | ast.stmt) -> Value:
        return classes.get_attribute(self, value, name, node)

    def collect(self, iterable: Value, node: ast.expr | ast.stmt) -> Value:
        return loops.collect(self, iterable, node)
