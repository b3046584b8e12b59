"""Computes on every call what a lazy cache keeps, graph and all, from one call to the next."""

from __future__ import annotations

import ast

from gradfix._autograd.graph import Node
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._repairs import obstacles
from gradfix._rewrite.edits import Carried, Relocate


def uncached(diagnosis: Diagnosis, nodes: set[Node]) -> Relocate | None:
    """Only where the test covers all of the statement's inputs, so that the value is the same."""
    makers = {node.term.by.node: node.term.by for node in nodes}
    if len(makers) != 1 or any(node.layers for node in nodes):
        return None
    (maker,) = makers.values()
    cache = maker.outer
    if cache is None or not isinstance(cache.node, ast.If) or not _is_lazy(cache.node):
        return None
    if maker.node is not cache.node.body[-1] or len(cache.node.body) < 2:
        return None
    if not _has_only_tested_inputs(maker, cache.node):
        return None
    if obstacles.draws_at_random(diagnosis.trace, maker):
        return None
    return Relocate(st.span_at(cache), "after", (Carried(st.span_at(maker), copy=False),))


def _is_lazy(cache: ast.If) -> bool:
    """`if self.key is None or not torch.equal(key, self.key):`, with `self.key` set below."""
    stored = {
        ast.unparse(target)
        for statement in cache.body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
    }
    match cache.test:
        case ast.BoolOp(ast.Or(), [ast.Compare(key, [ast.Is()], [ast.Constant(None)]), *rest]):
            name = ast.unparse(key)
            is_keyed = all(name in ast.unparse(part) and _asks_if_other(part) for part in rest)
            return name in stored and is_keyed and not cache.orelse
    return False


def _asks_if_other(test: ast.expr) -> bool:
    match test:
        case ast.UnaryOp(ast.Not(), ast.Call(function)):
            return syntax.last_name(function) == "equal"
        case ast.Compare(_, [ast.NotEq()]):
            return True
    return False


def _has_only_tested_inputs(maker: Execution, cache: ast.If) -> bool:
    compared = {
        operand.id
        for node in ast.walk(cache.test)
        if isinstance(node, ast.Call | ast.Compare)
        for operand in ast.iter_child_nodes(node)
        if isinstance(operand, ast.Name)
    }
    local = {name for name in syntax.loaded_names(maker.node) if name in maker.frame.scope.cells}
    is_update = not isinstance(maker.node, ast.Assign) or syntax.updates_itself(maker.node)
    return not is_update and local - {"self"} <= compared
