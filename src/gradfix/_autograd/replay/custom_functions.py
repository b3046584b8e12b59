"""Replays `apply` of an `autograd.Function`, by what the text of its `forward` shows."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from gradfix._autograd.graph import Tensor
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp import syntax
from gradfix._interp.guards import TRUE
from gradfix._interp.values import Class, Term


def apply(state: State, term: Term, function: Class, given: list[Input]) -> Tensor:
    tensors, doubt = state.tensors, state.guards.doubt
    forwards = syntax.definitions(function.node).get("forward", []) if function.node else []
    called = syntax.called_names(function.node) if function.node else set()
    saved = tensors.inputs(
        term.args[position] for position in _saved_positions(forwards) if position < len(term.args)
    )
    linked = tensors.doubted(given) if "mark_non_differentiable" in called else given
    result = tensors.operate(term, term.name, linked, TRUE if saved else doubt)
    for _, node in result.sources:
        node.is_custom = True
        node.saved = tensors.histories(saved, TRUE)
        if "save_for_backward" in called:
            node.saved = [*node.saved, *tensors.histories(given, doubt), (doubt, result.writes)]
    result.is_tensor = not _may_return_several(forwards)
    return result


def _saved_positions(forwards: Sequence[ast.stmt]) -> Iterator[int]:
    """Of the arguments that are saved, as they came, before anything else is done."""
    match forwards:
        case [ast.FunctionDef(args=signature, body=body) as forward]:
            parameters = [parameter.arg for parameter in signature.args[1:]]
            match body[1 if ast.get_docstring(forward) else 0 :]:
                case [ast.Expr(ast.Call(ast.Attribute(_, "save_for_backward"), listed)), *_]:
                    names = (item.id for item in listed if isinstance(item, ast.Name))
                    yield from (parameters.index(name) for name in names if name in parameters)


def _may_return_several(forwards: Sequence[ast.stmt]) -> bool:
    results = [n.value for f in forwards for n in syntax.walk(f) if isinstance(n, ast.Return)]
    return not results or any(
        isinstance(r, ast.Tuple) or "tuple" in syntax.called_names(r) for r in results if r
    )
