"""Finds assignments that are meant to freeze weights, and only make an attribute."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Const, Instance, Kind, Term, Value, options_of
from gradfix._torch import modules, spellings

_MISSPELLED = spellings.words(
    "require_grad required_grad requires_grads require_grads requires_gradient requires_grad_ "
    "require_grad_ requiers_grad requries_grad"
)


class Flag(NamedTuple):
    statement: Execution
    target: ast.Attribute
    value: Value
    weights: set[Weight]
    is_module: bool


def idle_flags(trace: Trace) -> list[Flag]:
    """In the order in which they run. One that the program reads is its own business."""
    flags = [*_on_terms(trace), *_on_instances(trace)]
    return sorted((f for f in flags if not _is_read(f)), key=lambda flag: flag.statement.start)


def _target(statement: Execution) -> ast.Attribute | None:
    match statement.node:
        case ast.Assign([ast.Attribute(attr=name) as target]):
            return target if name == "requires_grad" or name in _MISSPELLED else None
    return None


def _on_terms(trace: Trace) -> Iterator[Flag]:
    for term in trace.terms(Kind.SET_ATTRIBUTE):
        if (target := _target(term.by)) is None or not isinstance(term.receiver, Term):
            continue
        own = {weight for _, weight in trace.tensor(term.receiver).weights}
        is_module = not own and term.receiver.origin in trace.roles.modules
        if is_module:
            own = {
                w for guard, w in trace.network_weights(term.receiver) if trace.is_plausible(guard)
            }
        if own and (is_module or target.attr in _MISSPELLED):
            yield Flag(term.by, target, term.args[0], own, is_module)


def _on_instances(trace: Trace) -> Iterator[Flag]:
    for execution in trace.executions:
        for write in execution.writes:
            owner = write.owner
            if (
                isinstance(owner, Instance)
                and modules.is_module(owner)
                and (target := _target(execution))
            ):
                yield Flag(execution, target, write.value, weights_of(trace, owner), is_module=True)


def weights_of(trace: Trace, module: Instance, depth: int = 8) -> set[Weight]:
    found = {weight for _, weight in trace.network_weights(module.shadow)}
    listed = getattr(module.contents, "entries", ())
    parts = [*(part for _, part in listed), *(cell.value for cell in module.cells.values())]
    for part in (option for value in parts for _, option in options_of(value)):
        if isinstance(part, Instance) and modules.is_module(part) and depth:
            found |= weights_of(trace, part, depth - 1)
        elif isinstance(part, Term):
            found.update(w for _, w in (*trace.network_weights(part), *trace.tensor(part).weights))
    return found


def _is_read(flag: Flag) -> bool:
    """Reading `requires_grad` of a parameter, as a filter does, is another matter."""
    owner = ast.unparse(flag.target.value)
    return any(
        isinstance(node, ast.Attribute)
        and node.attr == flag.target.attr
        and isinstance(node.ctx, ast.Load)
        and ast.unparse(node.value) in (owner, "self")
        and node.attr != "requires_grad_"
        for node in syntax.walk(flag.statement.frame.file.tree)
    )


def trained_despite(trace: Trace, flag: Flag, flags: list[Flag]) -> Backward | None:
    """A pass that trains these weights while the flag says that they are frozen."""
    if not isinstance(flag.value, Const) or flag.value.value:
        return None
    later = (
        f for f in flags if f.statement.start > flag.statement.start and f.weights & flag.weights
    )
    thaws = [f.statement.start for f in later if getattr(f.value, "value", True)]
    for backward in trace.backwards:
        if flag.statement.start < backward.term.time < min(thaws, default=backward.term.time + 1):
            arrivals = (a for a in backward.arrivals if a.use.updates and a.weight in flag.weights)
            if any(trace.is_plausible(a.guard, flag.statement.guard) for a in arrivals):
                return backward
    return None
