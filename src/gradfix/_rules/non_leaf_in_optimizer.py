from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Refused
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.absent_gradients import (
    is_cleared_by_hand,
    is_meant_as_leaf,
    is_replacement,
    is_shared,
    of_no_leaf,
)
from gradfix._diagnosis.refusals import is_computed, refused
from gradfix._diagnosis.registration import is_parameter, moved_leaves
from gradfix._interp.values import Term
from gradfix._repairs.leaves import made_a_leaf, updated_in_place
from gradfix._repairs.registering import moved_first
from gradfix._rewrite.edits import Edit
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
An optimizer is given a computed tensor, and can only update a leaf.

Whatever is done to a tensor after it has asked for gradients gives a new one, which is no leaf:
scaling it, reshaping it, or moving it to a GPU. Ask for gradients last:

    - latent = torch.randn(64, 4, requires_grad=True) * 0.1
    + latent = (torch.randn(64, 4) * 0.1).requires_grad_()
      optimizer = torch.optim.SGD([latent], lr=0.1)

An update by hand has the same need: after `w = w - rate * w.grad`, `w` gets no `.grad` any more.

gradfix holds back for a cast that may have nothing to do, such as `.float()`. The fix is unsafe
if the tensor is computed from a leaf with a name of its own, since that one may be meant.
"""
WHY_IT_WORKS = "The optimizer now holds the tensor that collects the gradients."
_RAISES = "ValueError: can't optimize a non-leaf Tensor"


@rule("GF207", "non-leaf-in-optimizer", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for runs in refused(trace, Refused.NON_LEAF).values():
        for refusal in runs:
            if is_computed(trace, refusal):
                leaves = [w for n in trace.behind_nodes(refusal.nodes) for _, w in n.weights]
                is_named = any(w.term.by is not refusal.subject.by for w in leaves)
                risk = "what this is computed from is then not trained" if is_named else None
                edits = made_a_leaf(refusal.subject)
                yield _report(refusal.subject, refusal.term, _RAISES, edits, risk)
    for move, optimizer in moved_leaves(trace):
        edits = moved_first(move) if is_parameter(move.receiver) else made_a_leaf(move)
        yield _report(move, optimizer, f"{_RAISES}, if the tensor has to move", edits, None)
    for read, tensor, nodes in of_no_leaf(trace):
        if is_meant_as_leaf(trace, tensor, nodes):
            yield _updated_by_hand(trace, read, tensor)


def _updated_by_hand(trace: Trace, read: Term, tensor: Term) -> Report:
    ways, risk = {"Make it a leaf": made_a_leaf(tensor)}, None
    if is_replacement(trace, tensor) and is_shared(trace, tensor):
        risk = "the tensor that it starts from is used elsewhere too, and may need other gradients"
    if is_replacement(trace, tensor) and is_cleared_by_hand(tensor):
        ways = {"Update it in place": updated_in_place(tensor)}
    return Report(
        at=span_of(tensor),
        severity="error",
        message="this tensor is computed from another, so it gets no `.grad`",
        story=[(span_of(read), "this reads it")],
        raises=stories.NONE_GRADIENT,
        candidates=[
            Candidate(way, edits, Promise.NO_FAULT, risk) for way, edits in ways.items() if edits
        ],
        advice="Make it a leaf, with `.detach().requires_grad_()`.",
        terms=[tensor, read],
    )


def _report(
    tensor: Term, optimizer: Term, raises: str, edits: tuple[Edit, ...], risk: str | None
) -> Report:
    return Report(
        at=span_of(tensor),
        severity="error",
        message="this tensor is computed from another, so an optimizer cannot update it",
        story=[(span_of(optimizer), "this optimizer is given it")],
        raises=raises,
        candidates=[Candidate("Make it a leaf", edits, Promise.NO_FAULT, risk)] if edits else [],
        advice="Give the optimizer `tensor.detach().requires_grad_()`, and compute with that.",
        terms=[tensor, optimizer],
    )
