"""Finds where a loss sets an old output of a network against a fresh one, as PPO's ratio does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Edge, Node
from gradfix._autograd.trace import Trace
from gradfix._autograd.walks import downstream
from gradfix._torch import operations
from gradfix._torch.terms import operation_name


class Comparison(NamedTuple):
    node: Node
    old: Edge
    is_with_itself: bool  # the two are computed alike, from the same inputs

    @property
    def is_distance(self) -> bool:
        name = operations.normalised(operation_name(self.node.term))
        return name == "sub" or name.endswith("loss")


def comparisons(
    trace: Trace, backward: Backward, outdated: set[Node], since: int
) -> Iterator[Comparison]:
    """Only arithmetic lies between the old output and the meeting, which is no sum of losses.
    Weights are fresh where they are read after the time `since`."""
    weights = {weight for node in outdated for _, weight in node.weights}
    tainted, latest = downstream(backward, outdated), max(node.order for node in outdated)
    is_of_weights = not any(node.layers for node in outdated)  # as a snapshot of them is
    later = [node for node in backward.reach if node.order > latest]
    reads = {node for node in later if is_of_weights and node.weights and node.term.time > since}
    runs = [node for node in later if node.layers or (node in reads and node not in tainted)]
    again = [node for node in runs if any(weight in weights for _, weight in node.weights)]
    renewed, judged = downstream(backward, again), downstream(backward, runs)
    sums = set(trace.loss_terms(backward))
    for node in backward.reach:
        if node.layers or node.order <= latest or (node.term in sums and trace.parts_of(node.term)):
            continue
        old = next((e for e in node.parents if e.node in tainted and e.node not in judged), None)
        fresh = next((e for e in node.parents if e.node in renewed and e.node not in tainted), None)
        if old and node in reads and any(weight in weights for _, weight in node.weights):
            yield Comparison(node, old, is_with_itself=False)
        elif old and fresh:
            yield Comparison(node, old, trace.recipe(old.through) == trace.recipe(fresh.through))
