from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import dead_ends
from gradfix._diagnosis.statements import callee_of
from gradfix._diagnosis.stranded import stranded_passes
from gradfix._repairs.enabling import turned_on
from gradfix._repairs.rejoining import out_of_no_grad, rejoining, with_cut_copy, with_fresh_graph
from gradfix._rewrite.edits import Edit, RenameAttribute, SetKeyword
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._source.span import Span

EXPLANATION = """
A term of the loss is cut off from every weight that its step updates.

`detach`, `.data`, `.item()`, `no_grad` and re-wrapping in `torch.tensor` or `Variable` all drop
the graph. If that leaves the whole loss without one, PyTorch raises. If it is one term, that term
changes the reported loss and nothing else:

    - g_loss = criterion(discriminator(fake.detach()), ones) + l1(fake, real)
    + g_loss = criterion(discriminator(fake), ones) + l1(fake, real)
      g_loss.backward()
      g_optimizer.step()

So do `sample()` where `rsample()` is meant, an `argmax`, a `deepcopy` of the network, a reentrant
checkpoint none of whose inputs needs gradients, and `no_grad` round a network that is to learn.

gradfix holds back when the term still has some way to a weight (targets, baselines, straight-
through estimators), when the cut is made under a condition, and when the value passes through
NumPy or an operation with no gradient. The fix is unsafe unless the program raises.
"""
WHY_IT_WORKS = "The term's gradients now reach the weights that the step updates."
_TRAINS = "that term then trains the weights, which changes the training"


@rule("GF302", "cut-gradient", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    yield from _dead_ends(trace)
    failing = {failure.backward.term.node for failure in trace.failures}
    for backward, stranded in stranded_passes(trace):
        if backward.term.node in failing:
            continue
        raises = not backward.assurances[0][0]
        risk = None if raises else _TRAINS
        candidates = []
        if edits := rejoining(trace, stranded):
            candidates.append(Candidate("Remove the cut", edits, Promise.NO_FAULT, risk))
        if edits := with_fresh_graph(trace, stranded):
            description = "Remove the cut, and compute the value on every trip"
            anew = "the value is then computed anew on every trip, which changes the training"
            candidates.append(Candidate(description, edits, Promise.NO_FAULT, anew))
        if edits := with_cut_copy(trace, stranded, backward):
            description = "Remove the cut, and keep a cut copy for the other loss"
            candidates.append(Candidate(description, edits, Promise.NO_FAULT, _TRAINS))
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


def _dead_ends(trace: Trace) -> Iterator[Report]:
    for end in dead_ends.plain_draws(trace):
        edit = RenameAttribute(callee_of(end.term), "rsample")
        yield _dead_end(end, "`sample()` passes no gradient back", "Use `rsample()`", (edit,))
    for end in dead_ends.empty_checkpoints(trace):
        cause = "a reentrant checkpoint whose inputs need no gradient passes none back"
        flag = SetKeyword(span_of(end.term), "use_reentrant", "False")
        yield _dead_end(end, cause, "Pass `use_reentrant=False`", (flag,))
    for end, switch in dead_ends.thawed_under_no_grad(trace):
        cause = "this runs without gradients, though its weights are meant to be trained"
        edits = turned_on(switch) or tuple(out_of_no_grad(trace, [end.term]) or ())
        yield _dead_end(end, cause, "Turn gradients on", edits, switch.at)
    for end in dead_ends.indices(trace):
        remedy = "Compute this term from probabilities, or leave it out of the loss"
        yield _dead_end(end, "`argmax` passes no gradient back", remedy, ())
    for end in dead_ends.copies(trace):
        cause = "a deep copy passes no gradient back to the original"
        remedy = "Compute with the original's weights, as `torch.func.functional_call` does"
        yield replace(_dead_end(end, cause, remedy, ()), raises=stories.UNUSED)


def _dead_end(
    end: dead_ends.DeadEnd,
    cause: str,
    remedy: str,
    edits: tuple[Edit, ...],
    at: Span | None = None,
) -> Report:
    risk = "those weights are then trained, which changes the training"
    return Report(
        at=at or span_of(end.term),
        severity="error",
        message=cause,
        story=[(span_of(end.backward.term), "this backward pass cannot get past it")],
        candidates=[Candidate(remedy, edits, Promise.NO_FAULT, risk)] if edits else [],
        advice=f"{remedy}.",
        backwards=[end.backward],
        terms=[end.term],
    )
