from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.dead_ends import plain_derivatives
from gradfix._repairs.retaining import creating_graph
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A term of the loss is made from `autograd.grad`, whose result has no graph.

A gradient penalty or a physics residual is then a constant, and trains nothing. `retain_graph`
keeps the old graph; only `create_graph` makes one for the derivative:

    - (slope,) = torch.autograd.grad(score, points, retain_graph=True)
    + (slope,) = torch.autograd.grad(score, points, create_graph=True)
      loss = score + slope.pow(2).mean()

gradfix holds back if the derivative only weighs another term, if it is detached, and if the call
says `create_graph=False`. The fix is unsafe unless the program raises.
"""
WHY_IT_WORKS = "The derivative now has a graph of its own, through which the term trains."


@rule("GF308", "missing-create-graph", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    failing = {failure.backward.term.node for failure in trace.failures}
    for query, backward in plain_derivatives(trace):
        if backward.term.node in failing:
            continue
        raises = not backward.assurances[0][0]
        risk = None if raises else "that term then trains the weights, which changes the training"
        edits = creating_graph(query)
        yield Report(
            at=span_of(query),
            severity="error",
            message="this derivative has no graph, so the term that is made from it trains nothing",
            story=[(span_of(backward.term), "this backward pass cannot get past it")],
            raises=stories.NO_GRAD if raises else None,
            candidates=[Candidate("Create a graph", edits, Promise.NO_FAULT, risk)]
            if edits
            else [],
            advice="Pass `create_graph=True`.",
            backwards=[backward],
        )
