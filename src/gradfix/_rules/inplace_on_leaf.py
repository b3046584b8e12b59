from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Refused
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.refusals import refused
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
instead. The fix is unsafe if a network computes what is written, since that would not be trained.
"""
WHY_IT_WORKS = "The write is no longer recorded, so autograd allows it."
_RAISES = "RuntimeError: a leaf Variable that requires grad is being used in an in-place operation"


@rule("GF206", "inplace-on-leaf", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    firsts = [runs[0] for runs in refused(trace, Refused.WRITE_TO_LEAF).values()]
    for row in leaves.in_rows(firsts):
        first, candidates = row[0], []
        if not first.is_trained and first.nodes:
            if edit := leaves.out_of_place(first):
                candidates.append(Candidate("Use the out-of-place form", (edit,), Promise.NO_FAULT))
        elif edits := leaves.unrecorded(row):
            behind = trace.behind_nodes(node for refusal in row for node in refusal.nodes)
            is_computed = any(node.layers for node in behind)
            risk = "the network that computes this gets no gradient by it" if is_computed else None
            candidates.append(Candidate("Write without gradients", edits, Promise.NO_FAULT, risk))
        assert first.weight is not None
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
