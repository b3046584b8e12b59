from __future__ import annotations

from collections.abc import Iterator, Sequence

from gradfix._autograd.graph import Backward, GradientUse
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import absent_gradients, updates
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.mentions import mentions
from gradfix._interp.values import Term
from gradfix._repairs import reordering
from gradfix._repairs.leaves import updated_in_place
from gradfix._rewrite.edits import Edit, Remove
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._torch import roles

EXPLANATION = """
An update comes to nothing, because one of its calls is missing or out of place.

The loop has no `backward` or no `step`, the step comes before the backward pass, or a clear takes
the gradients before the step has used them. Nothing raises, and the weights never move:

    - loss.backward()
      optimizer.zero_grad()
    + loss.backward()
      optimizer.step()

A clear on every trip, beside a step on every n-th, loses the batches that were to accumulate. A
`.grad` that is used before any backward pass is still None, which raises. In a loop over
parameters, `p = p - rate * p.grad` changes only the loop's variable.

gradfix holds back if unseen code gets the loss or the optimizer, if the step has a closure, if the
program sets `.grad` by hand, and if a part of the program was not followed. The fix is unsafe.
"""
WHY_IT_WORKS = "The step now gets the gradients of its loss."
_RISK = "the weights then get these gradients, which changes the training"


@rule("GF304", "lost-update", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    if mentions(trace) or trace.failures:
        return
    for step in updates.idle_steps(trace):
        if update := updates.cleared_unused(trace, step):
            yield _out_of_order(trace, update)
        elif loss := updates.loss_without_backward(trace, step):
            yield _no_backward(step, loss)
    for backward, clear in updates.never_stepped(trace):
        yield _no_step(backward, clear.term)
    for backward, clear, step in updates.cleared_while_accumulating(trace):
        message = "this clears on every trip, and so drops the gradients that were to accumulate"
        edits = reordering.into_branch(clear.term, step.term)
        yield _report(clear.term, message, "Clear only after the step", edits, [backward])
    for value in absent_gradients.dropped_updates(trace):
        message = "this makes a new tensor, and leaves the parameter as it was"
        yield _report(value, message, "Update it in place", updated_in_place(value), [])
    for read, backward in absent_gradients.read_too_early(trace):
        yield Report(
            at=span_of(read),
            severity="error",
            message="this gradient is used before any backward pass has made it",
            story=[(span_of(backward.term), "this backward pass makes it")],
            raises=stories.NONE_GRADIENT,
            advice="Use the gradient after the backward pass.",
            backwards=[backward],
        )


def _out_of_order(trace: Trace, update: updates.Update) -> Report:
    backward, clear, step = (part.term for part in update)
    pair = reordering.side_by_side(step, backward)
    if pair and pair[0].node.lineno < pair[1].node.lineno:
        message = "this step comes before the backward pass, whose gradients are then cleared"
        edits = reordering.moved(step, "after", backward)
        return _report(step, message, "Step after the backward pass", edits, [update.backward])
    message = "this clears the gradients before the step has used them"
    edits = reordering.moved(clear, "before", backward)
    if not edits and clear.is_statement and updates.is_cleared_first(trace, update):
        edits = (Remove(st.span_at(clear.by)),)
        return _report(clear, message, "Drop this second clear", edits, [update.backward])
    return _report(clear, message, "Clear before the backward pass", edits, [update.backward])


def _no_backward(step: GradientUse, loss: Term) -> Report:
    made = st.in_frame(loss.by, step.term.frame)
    names = [st.label_of(write) for write in (made.writes if made else ()) if write.value is loss]
    if scaler := _scaler_of(step.term):
        names = [f"{scaler}.scale({name})" for name in names if loss.name != "scale"] or names
    edits = reordering.added(f"{names[0]}.backward()", "before", step.term, loss) if names else ()
    message = "no backward pass comes before this step, so it changes nothing"
    return _report(step.term, message, "Go backward before the step", edits, [], loss)


def _no_step(backward: Backward, clear: Term) -> Report:
    name, start = clear.frame.file.text_of(clear.operands[0][0]), backward.term
    # What stands between the pass and another optimizer's step, such as a clip, is for both.
    steps = [
        step.term
        for step in backward.meant_for
        if step.term.frame is start.frame and not start.time < clear.time < step.term.time
    ]
    last = max([start, *steps], key=lambda term: term.time)
    edits: tuple[Edit, ...] = ()
    if scaler := _scaler_of(last):
        edits = reordering.added(f"{scaler}.step({name})", "after", last, clear)
    elif all(loss.name != "scale" for loss in backward.losses):
        edits = reordering.added(f"{name}.step()", "after", last, clear)
    message = f"`{name}` never steps, so nothing uses these gradients"
    return _report(start, message, "Step after the backward pass", edits, [backward])


def _scaler_of(step: Term) -> str | None:
    is_scaled = step.name == "step" and step.operands and roles.is_scaler(step.receiver)
    return step.frame.file.text_of(step.operands[0][0]) if is_scaled else None


def _report(
    at: Term,
    message: str,
    remedy: str,
    edits: tuple[Edit, ...],
    backwards: Sequence[Backward],
    *more: Term,
) -> Report:
    return Report(
        at=span_of(at),
        severity="error",
        message=message,
        story=[(span_of(b.term), "this backward pass makes the gradients") for b in backwards],
        candidates=[Candidate(remedy, edits, Promise.NO_FAULT, _RISK)] if edits else [],
        advice=f"{remedy}.",
        backwards=backwards,
        terms=[at, *more],
    )
