from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Refused
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.refusals import is_update, refused
from gradfix._repairs import leaves
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A tensor that asks for gradients is changed in place while gradients are on.

PyTorch refuses that for a leaf, such as a parameter, and for a view of one. An update or an
initialisation is no part of any graph:

      loss.backward()
    - weight -= 0.1 * weight.grad
    + with torch.no_grad():
    +     weight -= 0.1 * weight.grad
      weight.grad.zero_()

A total that starts as such a leaf, and to which losses are added, gets the out-of-place form
instead. The fix is unsafe if the write may be a step of a forward pass.
"""
WHY_IT_WORKS = "The write is no longer recorded, so autograd allows it."
_RAISES = "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation"


@rule("GF206", "inplace-on-leaf", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    firsts = [runs[0] for runs in refused(trace, Refused.WRITE_TO_LEAF).values()]
    for row in leaves.in_rows(firsts):
        first, candidates = row[0], []
        is_total = not first.is_trained and bool(first.nodes)
        are_updates = all(is_update(trace, write) for write in row)
        if not (are_updates and not is_total) and (edit := leaves.out_of_place(first)):
            risk = None if is_total else "the leaf then stays as it is, which may not be meant"
            candidates.append(
                Candidate("Use the out-of-place form", (edit,), Promise.NO_FAULT, risk)
            )
        if not is_total and (edits := leaves.unrecorded(row)):
            risk = (
                None if are_updates else "if this is a step of a forward pass, it gets no gradient"
            )
            candidates.append(Candidate("Write without gradients", edits, Promise.NO_FAULT, risk))
        assert first.weight is not None
        if is_total and (edits := leaves.without_flag(first.weight.term)):
            is_read = any(first.weight in use.weights for use in trace.gradient_uses)
            risk = "the tensor then has no `.grad`" if is_read or trace.is_open else None
            candidates.append(Candidate("Drop `requires_grad`", edits, Promise.NO_FAULT, risk))
        yield Report(
            at=span_of(first.term),
            severity="error",
            message="this writes into a leaf that asks for gradients, while gradients are on",
            story=[(span_of(first.weight.term), "the leaf is made here")],
            raises=_RAISES,
            candidates=candidates,
            advice="Make the change under `torch.no_grad()`, or make a new tensor instead.",
            terms=[first.term, first.weight.term],
        )
