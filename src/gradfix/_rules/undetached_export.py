from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Refused
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.refusals import feeds_a_loss, refused
from gradfix._repairs.exporting import detached_for
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A tensor with a graph goes to NumPy, to a plot or to `deepcopy`, none of which can take it.

Hand over the value alone:

      output = model(images)
    - shown = output.cpu().numpy()
    + shown = output.detach().cpu().numpy()

If a module that is copied keeps an activation in a field, that is detached where it is stored.

There is no fix if a loss is computed from the result: NumPy passes no gradient back, so that part
has to be written with torch. gradfix holds back if unseen code lies between the weights and the
tensor, since that may have detached it.
"""
WHY_IT_WORKS = "Only the value is handed over, and the graph stays where it is."
_RAISES = {
    Refused.EXPORT: "RuntimeError: Can't call numpy() on Tensor that requires grad",
    Refused.COPY: "RuntimeError: Only Tensors created explicitly by the user (graph leaves) "
    "support the deepcopy protocol",
}


@rule("GF208", "undetached-export", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for kind, raises in _RAISES.items():
        for runs in refused(trace, kind).values():
            first, candidates = runs[0], []
            advice = "Detach the tensor before it is handed over."
            if kind is Refused.EXPORT and any(feeds_a_loss(trace, run.term) for run in runs):
                advice = (
                    "A loss needs this: compute it with torch, or detach it if it is a constant."
                )
            elif edits := detached_for(trace, runs):
                candidates.append(Candidate("Detach it first", edits, Promise.SAME_PATHS))
            yield Report(
                at=span_of(first.term),
                severity="error",
                message=f"this {'copies' if kind is Refused.COPY else 'makes an array of'} a "
                "tensor that is part of a graph",
                story=[(span_of(first.subject), "this is the tensor")],
                raises=raises,
                candidates=candidates,
                advice=advice,
                terms=[first.subject],
            )
