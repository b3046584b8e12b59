"""The links by which a backward pass runs on into a part of the graph that it does not need."""

from __future__ import annotations

from collections.abc import Collection

from gradfix._autograd.graph import Backward, Edge, Node
from gradfix._autograd.trace import Trace
from gradfix._autograd.walks import downstream

Crossing = tuple[Node, Edge]  # a node that must run, and its link to one that need not


def crossings(
    trace: Trace, backward: Backward, nodes: Collection[Node], *, by_anyone: bool
) -> list[Crossing]:
    """The links by which the backward leaves what it needs on its way to these nodes."""
    useful, leading = trace.useful_to(backward, by_anyone=by_anyone), downstream(backward, nodes)
    return [
        (node, edge)
        for node in reversed(backward.reach)
        if node in useful
        for edge in node.parents
        if edge.node in leading and edge.node not in useful
        if trace.guards.both(backward.reach[node], edge.guard)
    ]
