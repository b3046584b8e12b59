"""Finds updates that come to nothing: a call is missing, or stands in the wrong place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Clear, GradientUse, Optimizer, Weight
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.hoards import is_loss
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Kind, Term
from gradfix._torch.guesses import by_name
from gradfix._torch.terms import operation_name


class Update(NamedTuple):
    backward: Backward
    clear: Clear
    step: GradientUse


def sees_everything(trace: Trace) -> bool:
    """Whether an absent call is absent from the program, and not only from the run."""
    return not trace.gap and not trace.skipped_calls


def has_step_hook(trace: Trace) -> bool:
    """One may clear the gradients."""
    names = map(operation_name, trace.terms(Kind.METHOD, Kind.CALL))
    return any(name.startswith("register_") and "_step_" in name for name in names)


def idle_steps(trace: Trace) -> list[GradientUse]:
    """The first run of each step in a loop to which no gradient can ever come."""
    return trace.once(_idle_steps)


def _idle_steps(trace: Trace) -> list[GradientUse]:
    fed = {a.use.term.node for backward in trace.backwards for a in backward.arrivals}
    by_hand = any(term.name == "grad" for term in trace.terms(Kind.SET_ATTRIBUTE))
    first: dict[ast.AST, GradientUse] = {}
    for step in () if by_hand or not sees_everything(trace) else trace.gradient_uses:
        call, trip = step.term.node, step.term.trip
        if step.optimizer is None or not isinstance(call, ast.Call) or call in fed or trip is None:
            continue
        has_closure = bool(call.args or call.keywords) and not trace.is_optimizer(
            step.term.argument(0)
        )
        is_looped = not all(trace.is_repeated_by_assumption(t.loop) for t in trip.stack())
        if is_looped and not has_closure and trace.is_plausible(step.guard):
            first.setdefault(call, step)
    return list(first.values())


def held_by(trace: Trace, step: GradientUse) -> set[Weight]:
    return {weight for weight, guard in step.weights.items() if trace.is_plausible(guard)}


def loss_without_backward(trace: Trace, step: GradientUse) -> Term | None:
    """The last loss of this trip, if it could train the step and nothing may go backward on it."""
    trip = step.term.trip
    assert trip is not None
    if any(trip.loop.by.spans(backward.term.time) for backward in trace.backwards):
        return None
    text = ast.unparse(st.scope_node(step.term.frame))
    nodes = [node for node in trace.nodes if trip.start < node.term.time < step.term.time]
    is_handed_on = any(
        node in trace.escapes and (node.term.is_statement or not node.may_keep)
        for node in nodes[-1:]
    ) or any(node.may_keep and node.term.is_statement for node in nodes)
    if is_handed_on or re.search(r"backward|\bgrad\b", text):
        return None
    held = held_by(trace, step)
    for execution in reversed(st.during(trace, trip.start, step.term.by.start - 1)):
        for write in execution.writes if execution.frame is step.term.frame else ():
            loss = write.value
            if not isinstance(loss, Term) or not isinstance(write.target, ast.Name):
                continue
            is_total = any(
                b.time < trip.start and st.label_of(b) == write.target.id
                for _, b in execution.reads
            )
            reaches = any(w in held for node in trace.behind(loss) for _, w in node.weights)
            if (
                reaches
                and not is_total
                and (is_loss(trace, loss) or by_name.is_loss(write.target.id))
            ):
                return loss
    return None


def cleared_unused(trace: Trace, step: GradientUse) -> Update | None:
    """A pass that is meant for this step, and the clear that takes its gradients first."""
    held = held_by(trace, step)
    for backward in trace.backwards:
        later = [use for use in backward.meant_for if use.term.node is step.term.node]
        if not later or held.isdisjoint(backward.cleared) or backward.arrivals_at_updates:
            continue
        for clear in trace.clears:
            is_between = backward.term.time < clear.term.time < later[0].term.time
            if is_between and clear.term.name == "zero_grad" and _clears(clear, held):
                return Update(backward, clear, step)
    return None


def is_cleared_first(trace: Trace, update: Update) -> bool:
    """Whether the trip has cleared the step's weights before its backward pass, too."""
    term, held = update.backward.term, held_by(trace, update.step)
    start = term.trip.start if term.trip else term.time
    return any(
        start < clear.term.time < term.time and _clears(clear, held) for clear in trace.clears
    )


def _clears(clear: Clear, weights: set[Weight]) -> bool:
    return any(weight in weights for _, weight in clear.weights)


def never_stepped(trace: Trace) -> Iterator[tuple[Backward, Clear]]:
    """A pass in a loop whose gradients nothing reads, beside the clear of an idle optimizer."""
    stepped: set[Optimizer | None] = {use.optimizer for use in trace.gradient_uses}
    if not sees_everything(trace):
        return
    for backward in trace.first_of_each(trace.backwards):
        alike = [other for other in trace.backwards if other.term.node is backward.term.node]
        trips = backward.term.trip.stack() if backward.term.trip else ()
        if backward.is_query or all(trace.is_repeated_by_assumption(t.loop) for t in trips):
            continue
        if any(w.is_watched for w in backward.weights) or any(n.is_watched for n in backward.reach):
            continue
        used = {arrival.weight for other in alike for arrival in other.arrivals}
        unused = {w for w, g in backward.weights.items() if trace.is_plausible(g)} - used
        idle = {w for w in unused if w.owners and stepped.isdisjoint(w.owners)}
        is_alone = not used and not any(other.meant_for for other in alike)
        for clear in trace.clears if is_alone or (used and not trace.is_open) else ():
            is_beside = clear.term.frame is backward.term.frame and clear.term.operands
            if is_beside and trace.is_optimizer(clear.term.receiver) and _clears(clear, idle):
                name = syntax.last_name(clear.term.operands[0][0])
                text = clear.term.frame.file.document.text
                if not re.search(rf"\b{name}\.step\b|step\(.*\b{name}\b", text):
                    yield backward, clear
                break


def cleared_while_accumulating(trace: Trace) -> Iterator[Update]:
    """The step waits for every n-th trip, the clear does not, and the loss is meant to add up."""
    seen: set[ast.AST] = set()
    for step in trace.gradient_uses:
        branch = step.term.by.outer
        if step.optimizer is None or branch is None or step.term.node in seen:
            continue
        period = _period(branch)
        if period is None or any(branch.spans(b.term.time) for b in trace.backwards):
            continue
        held, block = held_by(trace, step), st.block_of(branch)
        passes = [b for b in trace.backwards_for(step) if _stands_in(b.term, block, branch)]
        clears = [c for c in trace.clears if _stands_in(c.term, block, branch) and _clears(c, held)]
        clears = [clear for clear in clears if clear.term.by.outer is branch.outer]
        if passes and len(clears) == 1 and _is_accumulated(trace, passes[-1], period):
            seen.add(step.term.node)
            yield Update(passes[-1], clears[0], step)


def _period(branch: Execution) -> ast.expr | None:
    test = branch.node.test if isinstance(branch.node, ast.If) and branch.trip else None
    nodes = syntax.walk(test) if test else ()
    return next(
        (n.right for n in nodes if isinstance(n, ast.BinOp) and isinstance(n.op, ast.Mod)), None
    )


def _stands_in(term: Term, block: list[ast.stmt], beside: Execution) -> bool:
    return term.trip is beside.trip and any(e.node in block for e in term.by.nesting())


def _is_accumulated(trace: Trace, backward: Backward, period: ast.expr) -> bool:
    """A critic that makes several steps for one of the generator's has a period too."""
    written = ast.unparse(period)
    statements = {term.by.node for term in trace.loss_terms(backward)}
    divisions = (
        node
        for statement in statements
        for node in syntax.walk(statement)
        if isinstance(getattr(node, "op", None), ast.Div)
    )
    divisors = (getattr(node, "right", None) or getattr(node, "value", node) for node in divisions)
    return "accum" in written.lower() or written in map(ast.unparse, divisors)
