"""Whether a value with a graph is one tensor, and so has a `.detach()`."""

from __future__ import annotations

import ast
from typing import NamedTuple

from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.guards import FALSE
from gradfix._interp.values import (
    NONE,
    Const,
    Count,
    Kind,
    Seq,
    Term,
    Value,
    dotted_name,
    options_of,
)
from gradfix._torch import operations, spellings
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import layer_name, operation_of

_OF_CONTAINERS = spellings.words("items keys values get pop append extend")
_NO_TENSOR_MAKERS = ("builtins.", "types.", "torch.nn.utils.rnn.pack", "torch.nn.utils.rnn.pad_p")
_KEEP_TENSORS = spellings.words("builtins.abs builtins.max builtins.min builtins.pow")


class _Uses(NamedTuple):
    """Each with the guard under which it is used so."""

    by_method: dict[Term, int]  # which no number would stand
    as_operand: dict[Term, int]
    as_container: dict[Term, int]


def _uses(trace: Trace) -> _Uses:
    uses = _Uses({}, {}, {})

    def note(kind: dict[Term, int], value: Value | None, guard: int) -> None:
        for own, term in options_of(value or NONE):
            if isinstance(term, Term):
                kind[term] = trace.guards.either(
                    kind.get(term, FALSE), trace.guards.both(guard, own)
                )

    for term in trace.terms(Kind.METHOD, Kind.ITEM, Kind.CALL, Kind.OPERATOR, Kind.UPDATE):
        is_keyed = term.kind is Kind.ITEM and isinstance(getattr(term.args[0], "value", None), str)
        if is_keyed or (term.kind is Kind.METHOD and term.name in _OF_CONTAINERS):
            note(uses.as_container, term.receiver, term.guard)
        elif term.kind is Kind.METHOD and (operations.method(term.name) or term.name == "backward"):
            note(uses.by_method, term.receiver, term.guard)
        elif _takes_tensors(trace, term):
            for value in term.args:
                note(uses.as_operand, value, term.guard)
    for backward in trace.backwards:
        for loss in backward.losses:
            note(uses.by_method, loss, backward.guard)
    return uses


def _is_always(trace: Trace, term: Term, used: dict[Term, int]) -> bool:
    """A use shows what a value is only if it comes whenever the value does."""
    return term in used and not trace.is_plausible(term.guard, used[term] ^ 1)


def _takes_tensors(trace: Trace, term: Term) -> bool:
    if term.kind is Kind.CALL:
        is_functional = dotted_name(term.receiver).startswith("torch.nn.functional")
        return is_functional or (
            isinstance(term.receiver, Term) and bool(layer_name(term.receiver))
        )
    if term.kind not in (Kind.OPERATOR, Kind.UPDATE) or term.name in ("format", "mod", "compare"):
        return False
    if term.name != "add":
        return True
    operands = [option for v in (term.receiver, *term.args) if v for _, option in options_of(v)]
    return not isinstance(term.node, ast.Call) and any(  # lists can be added too, and summed
        isinstance(other, Const)
        or (isinstance(other, Term) and (trace.tensor(other).is_tensor or other.name == "add"))
        for other in operands
    )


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


def is_one_tensor(trace: Trace, term: Term) -> bool:
    """For a value with a graph. Where nothing shows it, this is a guess."""
    if is_no_tensor(trace, term) or _is_sometimes_number(trace, term):
        return False
    return _is_shown_tensor(trace, term) or trace.suppose(Belief.ONE_TENSOR, term)


def _is_shown_tensor(trace: Trace, term: Term) -> bool:
    uses, tensor = trace.once(_uses), trace.tensor(term)
    is_computed = term.kind in (Kind.METHOD, Kind.CALL) and operation_of(term) is not None
    is_computed |= term.kind in (Kind.OPERATOR, Kind.UPDATE) and _takes_tensors(trace, term)
    if tensor.is_tensor or is_computed or (tensor.is_inert and not tensor.sources):
        return True
    return _is_always(trace, term, uses.by_method) or _is_always(trace, term, uses.as_operand)


def is_surely_tensor(trace: Trace, term: Term) -> bool:
    """And not a number either."""
    uses = trace.once(_uses)
    if _is_always(trace, term, uses.by_method):
        return True
    is_shown = trace.tensor(term).is_tensor or _is_always(trace, term, uses.as_operand)
    may_be_number = _may_be_empty_sum(term) or _is_sometimes_number(trace, term)
    return is_shown and not is_no_tensor(trace, term) and not may_be_number


def _is_sometimes_number(trace: Trace, term: Term, depth: int = 4) -> bool:
    """As `2 * penalty`, where one branch leaves the penalty at 0, or as `max(loss, 0)`."""

    def may_be_number(value: Value) -> bool:
        return any(
            trace.is_plausible(guard, term.guard)
            and (_is_graphless(trace, option) or is_mixed(option))
            for guard, option in options_of(value)
        )

    def is_mixed(value: Value) -> bool:
        return (
            depth > 0 and isinstance(value, Term) and _is_sometimes_number(trace, value, depth - 1)
        )

    maker = dotted_name(term.receiver) if term.kind is Kind.CALL else ""
    if _is_graphless(trace, term):
        return False
    if maker in ("builtins.max", "builtins.min"):
        return any(map(may_be_number, term.args))
    if maker in _KEEP_TENSORS:
        return all(map(may_be_number, term.args))
    operands = [value for value in (term.receiver, *term.args) if value is not None]
    return term.kind in (Kind.OPERATOR, Kind.UPDATE) and all(map(may_be_number, operands))


def _is_graphless(trace: Trace, value: Value) -> bool:
    """And not known to be a tensor."""
    if not isinstance(value, Term):
        return isinstance(value, Const | Count)
    tensor = trace.tensor(value)
    return not (tensor.is_tensor or tensor.sources or tensor.weights)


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
