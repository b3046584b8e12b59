"""Wires the parts of the interpreter to one machine."""

from __future__ import annotations

import ast

from gradfix._interp import assignments, calls, classes, loops, statements
from gradfix._interp.expressions import EVALUATORS
from gradfix._interp.machine import Machine
from gradfix._interp.values import Value


class Interpreter(Machine):
    run_block = statements.run_block
    assign = assignments.assign
    call = calls.call_value
    call_method = calls.call_method
    attribute = classes.get_attribute
    collect = loops.collect

    def evaluate(self, node: ast.expr) -> Value:
        return EVALUATORS[type(node)](self, node)
