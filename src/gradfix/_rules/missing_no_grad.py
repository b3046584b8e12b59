from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace
from gradfix._diagnosis.evaluation_loops import evaluations, takes_fast_path
from gradfix._diagnosis.statements import span_at
from gradfix._repairs import enabling
from gradfix._rules.model import Candidate, HoldBack, Promise, Report, Stage, rule

EXPLANATION = """
An evaluation loop builds a graph for each batch, and nothing uses it.

`eval()` changes how dropout and normalisation behave, and leaves gradients on. The activations are
then saved for nothing, which costs memory and time:

      model.eval()
    - for images in loader:
    -     print(model(images).mean().item())
    + with torch.no_grad():
    +     for images in loader:
    +         print(model(images).mean().item())

A function that only evaluates gets the decorator instead. A loop counts as an evaluation if
`eval()` stands above it, or if it says `volatile=True`. gradfix holds back if a backward pass or
`autograd.grad` uses one of its graphs, if one may reach unseen code, and if the loop's code
mentions gradients. The fix is unsafe for attention and LSTM layers, which then run other kernels.
"""
WHY_IT_WORKS = "No graph is recorded, so the activations are freed at once."
_FAST_PATH = "attention and LSTM layers then take a faster path, whose numbers differ a little"


@rule("GF309", "missing-no-grad", Stage.TRIM, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report | HoldBack]:
    for loop, nodes, is_unused, is_whole_function in evaluations(trace):
        at = span_at(loop)
        if not is_unused:
            yield HoldBack(at, "a graph of this loop may be used")
            continue
        ways = [enabling.decorated(loop.frame, "no_grad")] if is_whole_function else []
        ways.append(enabling.enclosed([loop], "no_grad"))
        risk = _FAST_PATH if takes_fast_path(nodes) else None
        yield Report(
            at=at._replace(end_line=at.line, end_column=at.column + len("for")),
            severity="warning",
            message="this evaluation builds a graph for each batch, and nothing uses it",
            candidates=[
                Candidate("Turn gradients off", edits, Promise.SAME_GRADIENTS, risk)
                for edits in ways
                if edits
            ],
            terms=[node.term for node in nodes],
        )
