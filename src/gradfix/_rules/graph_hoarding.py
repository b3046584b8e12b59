from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._diagnosis.hoards import Doubt, hoards
from gradfix._diagnosis.statements import span_at
from gradfix._repairs.releasing import released
from gradfix._rules.model import Candidate, HoldBack, Promise, Report, Stage, rule

EXPLANATION = """
A total or a list that is kept only for logging holds on to the graph of every iteration.

Memory grows for as long as the loop runs. Keep the value and let the graph go:

      loss.backward()
      optimizer.step()
    - total += loss
    + total += loss.detach()

The same goes for a tensor inside a dict, a tuple or a dataclass that is kept, and for a loss that
never goes backward, such as a validation loss outside `no_grad`, whose graph is still whole.

gradfix uses `.detach()` and not `.item()`, since the result stays a tensor for the code that
reads it and the loop need not wait for the GPU.

gradfix holds back when a backward pass goes through the total or the list, when a graph that is
still whole may reach code that it cannot see, and when nothing reads such a loss. The fix is unsafe
if the loss may be a forgotten one, as when an optimizer steps weights that no other loss reaches.
"""
WHY_IT_WORKS = "Only the value is kept, so each iteration's graph can be freed."
_FORGOTTEN = "no backward pass uses this loss; if one was meant to, add it there instead"


@rule("GF303", "graph-hoarding", Stage.TRIM, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report | HoldBack]:
    for statement, ways, value, doubt, makers, is_outdated in hoards(trace):
        first, terms = ways[0][0], [(Promise.SAME_GRADIENTS, _FORGOTTEN if doubt else None)]
        if is_outdated:
            terms.append((Promise.SAME_PATHS, "code that is not seen then gets no graph"))
        if doubt is Doubt.UNREAD:
            yield HoldBack(first.span, "nothing reads this, so it may be missing from the loss")
            continue
        candidates = [
            Candidate(f"Detach `{way[0].text}`", released(way), promise, risk, way[0].span)
            for promise, risk in terms
            for way in ways
        ]
        yield Report(
            at=first.span,
            severity="warning",
            message=f"`{first.text}` is collected with its graph, on every trip of the loop",
            story=[
                *(
                    (span_at(maker), "it is computed here, with a graph")
                    for maker in makers[:3]
                    if maker.frame is not statement.frame
                    and maker.frame is not first.statement.frame
                ),
                (span_at(statement), "this keeps each graph alive, and no backward pass needs it"),
            ],
            terms=[value],
            candidates=list(dict.fromkeys(candidates)),
        )
