"""Finds methods of tensors and optimizers that are named where they should be called."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from gradfix._autograd.trace import Trace
from gradfix._interp.values import Kind, Term, Value, dotted_name, terms_in
from gradfix._torch import roles, spellings
from gradfix._torch.events import (
    LateCall,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.modules import is_module

_TENSOR_METHODS = spellings.words(
    "detach item cpu cuda numpy clone tolist mean sum float squeeze contiguous flatten abs sqrt "
    "exp sigmoid tanh"
)
_SHOWING = ("builtins.print", "builtins.str")


class Outcome(Enum):
    RAISES = auto()
    SHOWS_METHOD = auto()  # it is printed or logged in place of a value
    DOES_NOTHING = auto()


class Mention(NamedTuple):
    term: Term
    outcome: Outcome


def mentions(trace: Trace) -> list[Mention]:
    return trace.once(_all_mentions)


def _all_mentions(trace: Trace) -> list[Mention]:
    return list(_found(trace))


def _found(trace: Trace) -> Iterator[Mention]:
    named: dict[Term, Outcome | None] = {}
    for term in trace.terms(Kind.DISCARD, Kind.ATTRIBUTE):
        if term.kind is Kind.DISCARD and _is_training_method(trace, term):
            yield Mention(term, Outcome.DOES_NOTHING)
        is_method = term.kind is Kind.ATTRIBUTE and term.name in _TENSOR_METHODS
        if is_method and _is_tensor(trace, term.receiver, term.name):
            named[term] = None
    if not named:
        return
    for term in trace.log:
        for used in (t for value in (term.receiver, *term.args) for t in terms_in(value)):
            if used in named and named[used] is None:
                named[used] = _outcome(trace, term, used)
    stored = {term for _, call, _ in trace.appends for term in terms_in(call.args[0])}
    called = {t.receiver for t in trace.log if isinstance(t.event, LateCall) or t.kind is Kind.CALL}
    for term, outcome in named.items():
        is_logged = term in stored and term.name == "item"
        if term not in called and (outcome or is_logged):
            yield Mention(term, outcome or Outcome.SHOWS_METHOD)


def _is_tensor(trace: Trace, value: Value | None, method: str) -> bool:
    if not isinstance(value, Term):
        return False
    known = trace.roles.networks
    is_output = value.kind is Kind.CALL and any(o in known for o in roles.origins(value.receiver))
    is_computed = value.kind in (Kind.ITEM, Kind.EVENT) and any(trace.nodes_in(value))
    is_loss = any(value in backward.losses for backward in trace.backwards)
    return (
        trace.tensor(value).is_tensor
        or is_loss
        or ((is_output or is_computed) and method == "detach")
    )


def _is_training_method(trace: Trace, term: Term) -> bool:
    if term.name == "backward":
        return any(
            trace.is_plausible(g)
            for t in terms_in(term.receiver)
            for g, _ in trace.tensor(t).sources
        )
    if term.name not in ("zero_grad", "step"):
        return False
    is_optimizer = by_name.is_optimizer(by_name.name_of(term.receiver))
    is_unknown = isinstance(term.receiver, Term) and not trace.tensor(term.receiver).is_inert
    if trace.is_optimizer(term.receiver) or (
        is_optimizer and is_unknown and trace.suppose(Belief.STEPS_WHEN_CALLED, term)
    ):
        return True
    is_network = is_module(term.receiver) or bool(trace.network_weights(term.receiver))
    return term.name == "zero_grad" and is_network


def _outcome(trace: Trace, user: Term, method: Term) -> Outcome | None:
    callee = dotted_name(user.receiver)
    if user.receiver is method and user.kind in (Kind.ATTRIBUTE, Kind.METHOD, Kind.ITEM):
        return None if user.name.startswith("__") else Outcome.RAISES
    if user.name in ("format", "mod") or callee in _SHOWING:
        return Outcome.SHOWS_METHOD
    if user.kind in (Kind.OPERATOR, Kind.UPDATE):
        return Outcome.RAISES
    is_network = any(
        o in trace.roles.modules or o in trace.roles.networks for o in roles.origins(user.receiver)
    )
    takes_tensor = callee.startswith("torch.nn.functional") or callee == "builtins.float"
    return Outcome.RAISES if user.kind is Kind.CALL and (is_network or takes_tensor) else None
