from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._diagnosis.hoards import hoards
from gradfix._rewrite.edits import Detach
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A total or a list that is kept only for logging holds on to the graph of every iteration.

Memory grows for as long as the loop runs. Keep the value and let the graph go:

      loss.backward()
      optimizer.step()
    - total += loss
    + total += loss.detach()

gradfix uses `.detach()` and not `.item()`, since the result stays a tensor for the code that
reads it and the loop need not wait for the GPU.

gradfix holds back when a backward pass goes through the total or the list, and when a graph that
is still whole may reach code that it cannot see.
"""
WHY_IT_WORKS = "Only the value is kept, so each iteration's graph can be freed."


@rule("GF303", "graph-hoarding", Stage.TRIM, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for statement, what, collected, value in hoards(trace):
        edits = tuple(Detach(span, nesting) for span, nesting in collected)
        yield Report(
            at=edits[0].at,
            severity="warning",
            message=f"`{what}` is collected with its graph, on every trip of the loop",
            story=[(statement, "this keeps each graph alive, and no backward pass needs it")],
            terms=[value],
            candidates=[Candidate(f"Detach `{what}`", edits, Promise.SAME_GRADIENTS)],
        )
