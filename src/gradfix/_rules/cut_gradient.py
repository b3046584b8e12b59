from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.stranded import stranded_in
from gradfix._repairs.rejoining import rejoining, with_fresh_graph
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A term of the loss is cut off from every weight that its step updates.

`detach`, `.data`, `.item()`, `no_grad` and re-wrapping in `torch.tensor` or `Variable` all drop
the graph. If that leaves the whole loss without one, PyTorch raises. If it is one term, that term
changes the reported loss and nothing else:

    - g_loss = criterion(discriminator(fake.detach()), ones) + l1(fake, real)
    + g_loss = criterion(discriminator(fake), ones) + l1(fake, real)
      g_loss.backward()
      g_optimizer.step()

gradfix holds back when the term still has some way to a weight (targets, baselines, straight-
through estimators), when the cut is made under a condition, and when the value passes through
NumPy or an operation with no gradient. The fix is unsafe unless the program raises.
"""
WHY_IT_WORKS = "The term's gradients now reach the weights that the step updates."


@rule("GF302", "cut-gradient", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    failing = {failure.backward.term.node for failure in trace.failures}
    for backward in trace.first_of_each(trace.backwards):
        stranded = None if backward.term.node in failing else stranded_in(trace, backward)
        if stranded is None:
            continue
        raises = not backward.assurances[0][0]
        risk = None if raises else "that term then trains the weights, which changes the training"
        candidates = []
        if edits := rejoining(trace, stranded):
            candidates.append(Candidate("Remove the cut", edits, Promise.NO_FAULT, risk))
        if edits := with_fresh_graph(trace, stranded):
            description = "Remove the cut, and compute the value on every trip"
            anew = "the value is then computed anew on every trip, which changes the training"
            candidates.append(Candidate(description, edits, Promise.NO_FAULT, anew))
        cut = min(stranded.cuts, key=lambda term: term.time)
        at = span_of(cut) if cut.mode else trace.outermost(cut, backward.term)
        yield Report(
            at=at,
            severity="error",
            message=f"this cuts {'the loss' if raises else 'a term of the loss'} off from the "
            "weights that it should train",
            story=[
                (at, "the graph is dropped here"),
                (span_of(backward.term), "this backward pass cannot get past it"),
            ],
            raises=stories.NO_GRAD if raises else None,
            candidates=candidates,
            advice="Keep this value attached to its graph.",
            backwards=[backward],
        )
