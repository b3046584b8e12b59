"""Whether a value with a graph is one tensor, and so has a `.detach()`."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.values import Const, Kind, Seq, Term, dotted_name, options_of
from gradfix._torch import modules, operations, spellings

_OF_CONTAINERS = spellings.words("items keys values get pop append extend")
_NO_TENSOR_MAKERS = ("builtins.", "types.", "torch.nn.utils.rnn.pack", "torch.nn.utils.rnn.pad_p")
_KEEP_TENSORS = spellings.words("builtins.abs builtins.max builtins.min builtins.pow")


class _Uses(NamedTuple):
    by_method: set[Term]  # which no number would stand
    as_operand: set[Term]
    as_container: set[Term]


def _uses(trace: Trace) -> _Uses:
    uses = _Uses(set(), set(), set())
    for term in trace.terms(Kind.METHOD, Kind.ITEM, Kind.CALL, Kind.OPERATOR, Kind.UPDATE):
        if term.kind is Kind.METHOD and term.name in _OF_CONTAINERS:
            uses.as_container.update(_receivers(term))
        elif term.kind is Kind.METHOD and operations.effect_of(term.name):
            uses.by_method.update(_receivers(term))
        elif term.kind is Kind.ITEM and isinstance(getattr(term.args[0], "value", None), str):
            uses.as_container.update(_receivers(term))
        elif _takes_tensors(term):
            given = (option for value in term.args for _, option in options_of(value))
            uses.as_operand.update(value for value in given if isinstance(value, Term))
    uses.by_method.update(loss for backward in trace.backwards for loss in backward.losses)
    return uses


def _receivers(term: Term) -> list[Term]:
    return [value for _, value in options_of(term.receiver or term) if isinstance(value, Term)]


def _takes_tensors(term: Term) -> bool:
    if term.kind is not Kind.CALL or not isinstance(term.receiver, Term):
        return term.kind in (Kind.OPERATOR, Kind.UPDATE) and term.name not in ("format", "mod")
    is_functional = dotted_name(term.receiver).startswith("torch.nn.functional")
    return is_functional or bool(modules.layer_name(term.receiver))


def is_listing(expression: ast.expr) -> bool:
    """`list(x)`, which the interpreter takes for `x` itself."""
    maker = expression.func if isinstance(expression, ast.Call) else None
    return isinstance(maker, ast.Name) and maker.id in ("list", "tuple", "sorted", "reversed")


def is_no_tensor(trace: Trace, term: Term) -> bool:
    """Whether anything shows that it is a text, a container or a packed sequence."""
    maker = dotted_name(term.receiver) if term.kind is Kind.CALL else ""
    if maker.startswith(_NO_TENSOR_MAKERS) and maker not in _KEEP_TENSORS:
        return True
    if term.kind is Kind.ITEM and trace.packs_sequences and _is_packed_output(term):
        return True
    is_text = isinstance(term.receiver, Const)
    return is_text or (not trace.tensor(term).is_tensor and term in trace.once(_uses).as_container)


def _is_packed_output(item: Term) -> bool:
    run, index = item.receiver, item.args[0]
    given = run.argument(0) if isinstance(run, Term) else None
    is_packed = isinstance(given, Term) and ".rnn.pack" in dotted_name(given.receiver)
    return is_packed and isinstance(index, Const) and index.value == 0


def is_surely_tensor(trace: Trace, term: Term) -> bool:
    uses = trace.once(_uses)
    if term in uses.by_method:
        return True
    is_shown = trace.tensor(term).is_tensor or term in uses.as_operand
    return is_shown and not is_no_tensor(trace, term) and not _may_be_empty_sum(term)


def _may_be_empty_sum(term: Term) -> bool:
    """A total over a loop that makes no trip is the number that it started from."""
    if term.name != "add" or not term.args:
        return False
    items = term.args[0]
    if isinstance(items, Seq):
        return not items.is_exact
    if term.trip is None or not term.trip.loop.may_be_empty:
        return False
    is_running_total = not isinstance(term.node, ast.BinOp) or _updates_itself(term.by.node)
    return is_running_total and any(
        isinstance(start, Const)
        or (isinstance(start, Term) and start.node is term.node and _may_be_empty_sum(start))
        for _, start in options_of(term.receiver or items)
    )


def _updates_itself(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and syntax.updates_itself(statement)
