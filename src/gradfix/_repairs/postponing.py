"""Moves a step that comes too early behind the backward that it spoils."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.graph import GradientUse
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp.records import Execution, Loop
from gradfix._interp.values import Kind, Term, dotted_name
from gradfix._rewrite.edits import Carried, Edit, Insert, Relocate, Remove
from gradfix._torch import roles


class Postponement(NamedTuple):
    edits: tuple[Edit, ...]
    is_whole_update: bool

    @property
    def description(self) -> str:
        what = "the update that comes too early" if self.is_whole_update else "the step"
        return f"Move {what} behind this backward pass"


def optimizer_text(step: GradientUse) -> str | None:
    """How the statement of a step spells its optimizer."""
    call = step.term.node
    if step.optimizer is None or not isinstance(call, ast.Call):
        return None
    is_scaled = bool(call.args) and isinstance(step.term.argument(0), Term)
    spelled = call.args[0] if is_scaled else getattr(call.func, "value", None)
    return None if spelled is None else step.term.frame.file.text_of(spelled)


def _with_followers(trace: Trace, statements: Sequence[Execution]) -> list[Execution]:
    """A step is one with the scaler's `update` and the scheduler's `step` right after it."""
    found = list(statements)
    for statement in found:
        after = next(iter(st.during(trace, statement.end + 1, statement.end + 2)), None)
        if after is not None and after.outer is statement.outer and after not in found:
            terms = st.terms_of(trace, after)
            if terms and isinstance(after.node, ast.Expr) and _follows_a_step(terms[-1]):
                found.append(after)
    return found


def _follows_a_step(term: Term) -> bool:
    if term.kind is not Kind.METHOD or term.name not in ("step", "update"):
        return False
    makers = [dotted_name(made.receiver) for made in roles.origins(term.receiver)]
    is_scaler = term.name == "update" and roles.is_scaler(term.receiver)
    return is_scaler or any(".lr_scheduler." in maker for maker in makers)


def _after(trace: Trace, anchor: Execution, statements: Sequence[Execution]) -> Relocate:
    statements, anchor = _with_followers(trace, statements), _with_followers(trace, [anchor])[-1]
    ordered = sorted({e.node: e for e in statements}.values(), key=lambda e: e.start)
    return Relocate(
        st.span_at(anchor), "after", tuple(Carried(st.span_at(e), False) for e in ordered)
    )


def out_of_loop(diagnosis: Diagnosis, loop: Loop) -> Relocate | None:
    """Where gradients are cleared once for the whole loop, its step belongs behind it."""
    trace = diagnosis.trace
    steps = diagnosis.failure.distinct_steps
    weights = {weight for step in steps for weight in step.weights}
    clears = [c.term for c in trace.clears if any(weight in weights for _, weight in c.weights)]
    around = loop.outer
    if not steps or any(loop.by.spans(term.time) for term in clears):
        return None
    if around is None or not any(around.spans(term.time) for term in clears):
        return None
    statements = [st.in_frame(step.term.by, loop.by.frame) for step in steps]
    inside = [e for e in statements if e is not None and e.outer is loop.by]
    return _after(trace, loop.by, inside) if len(inside) == len(statements) else None


def surplus_steps(diagnosis: Diagnosis) -> tuple[Remove, ...]:
    """Steps that the same optimizer makes again after this backward, with no clear between."""
    trace, backward = diagnosis.trace, diagnosis.backward
    early = diagnosis.failure.distinct_steps
    late = {step.optimizer: step for step in backward.meant_for}

    def is_repeated(step: GradientUse) -> bool:
        again, statement = late.get(step.optimizer), step.term.by
        if step.optimizer is None or again is None or again.term.node is step.term.node:
            return False
        is_alone = isinstance(statement.node, ast.Expr) and statement.node.value is step.term.node
        is_beside = again.term.by.node in st.block_of(statement)
        is_cleared = any(step.term.time < c.term.time < again.term.time for c in trace.clears)
        return is_alone and is_beside and again.term.trip is step.term.trip and not is_cleared

    if not all(map(is_repeated, early)):
        return ()
    start = backward.term.trip.start if backward.term.trip else 0
    reading = _helpers(trace, early, backward.term.by)[1]
    if any(term.name == "unscale_" and term.time > start for term in reading):
        return ()
    gone = _with_followers(trace, [step.term.by for step in early])
    return tuple(Remove(st.span_at(statement)) for statement in gone)


def is_unnoticed(diagnosis: Diagnosis) -> bool:
    """Whether no network runs with the stepped weights before the backward that they spoil."""
    trace, steps = diagnosis.trace, diagnosis.failure.distinct_steps
    weights = {weight for step in steps for weight in step.weights}
    start, end = min((step.term.time for step in steps), default=0), diagnosis.backward.term.time
    return (
        bool(steps)
        and not any(start < run.time < end for run in trace.unrecorded)
        and not any(
            start < node.term.time < end and weight in weights
            for node in trace.nodes
            for _, weight in (*node.layers, *node.weights)
        )
    )


def postponements(diagnosis: Diagnosis) -> Iterator[Postponement]:
    trace, backward = diagnosis.trace, diagnosis.backward
    steps = diagnosis.failure.distinct_steps
    everyone = [backward.term.by, *(step.term.by for step in steps)]
    frame = st.common_frame(everyone) if steps else None
    together = frame and st.side_by_side([e for x in everyone if (e := st.in_frame(x, frame))])
    if not together or together[0] in together[1:]:
        return
    late, early = together[0], together[1:]
    block = st.block_of(late)

    def in_block(term: Term) -> Execution | None:
        caller = st.in_frame(term.by, late.frame)
        return caller and next(
            (e for e in caller.nesting() if e.node in block and e.trip is late.trip), None
        )

    clearing, reading = _helpers(trace, steps, late)
    goes_along = diagnosis.steps_before_own_pass or any(t.name == "unscale_" for t in reading)
    clipping = [in_block(term) for term in reading] if goes_along else []
    yield Postponement(
        (_after(trace, late, [*early, *filter(None, clipping)]),), is_whole_update=False
    )
    own_steps = [in_block(step.term) for step in backward.meant_for if step not in steps]
    last = max((late, *filter(None, own_steps)), key=lambda execution: execution.start)
    earlier = [b.term for step in steps for b in trace.backwards_for(step)]
    passes = [in_block(term) for term in earlier]
    if not passes or None in passes:
        return
    update = [*early, *filter(None, passes)]
    begin = min(execution.start for execution in update)
    clears = [e for term in clearing if (e := in_block(term)) and e.start <= begin]
    readers = [e for term in reading if (e := in_block(term)) and e.start > begin]
    if clears:
        yield Postponement(
            (_after(trace, last, [clears[-1], *update, *readers]),), is_whole_update=True
        )
    spelled = [optimizer_text(step) for step in steps if step.term.frame is late.frame]
    if len(spelled) == len(steps) and None not in spelled:
        added = [
            Insert(st.span_at(last), "after", f"{name}.zero_grad()")
            for name in dict.fromkeys(spelled)
        ]
        yield Postponement((*added, _after(trace, last, [*update, *readers])), is_whole_update=True)


def _helpers(
    trace: Trace, steps: list[GradientUse], before: Execution
) -> tuple[list[Term], list[Term]]:
    """What clears, and what reads or clips, only the gradients of these steps."""
    weights = {weight for step in steps for weight in step.weights}
    clears = [c.term for c in trace.clears if c.weights and all(w in weights for _, w in c.weights)]
    readers = [
        s.term
        for s in trace.gradient_uses
        if not s.updates and s.weights and s.weights.keys() <= weights
    ]
    return (
        [term for term in clears if term.time < before.start],
        [term for term in readers if term.time < before.start],
    )
