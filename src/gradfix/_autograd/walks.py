"""Walks through the graph."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable

from gradfix._autograd.graph import (
    Backward,
    Node,
    Weight,
)
from gradfix._interp import budgets
from gradfix._interp.guards import TRUE, Guards


def upstream(guards: Guards, starts: Iterable[tuple[int, Node]]) -> dict[Node, int]:
    """Every node behind these, latest first, with the guard under which it is reached."""
    waiting: dict[Node, int] = {}
    queue: list[tuple[int, Node]] = []
    reach: dict[Node, int] = {}

    def visit(guard: int, node: Node) -> None:
        if node in waiting:
            waiting[node] = guards.either(waiting[node], guard)
        elif guard:
            waiting[node] = guard
            heapq.heappush(queue, (-node.order, node))

    for guard, node in starts:
        visit(guard, node)
    while queue:
        node = heapq.heappop(queue)[1]
        reached = waiting[node]
        if len(node.parents) > budgets.CRUDE_CHOICES and guards.size(reached) > budgets.CHOICE_SIZE:
            reached = guards.stand_in(reached)
        reach[node] = reached
        for guard, parent, _ in node.parents:
            visit(reached if guard == TRUE else guards.both(reached, guard), parent)
    return reach


def leading_to(nodes: Iterable[Node], targets: set[Node | Weight]) -> set[Node]:
    """Those of the nodes, given latest first, from which a gradient goes on to a target."""
    leading: set[Node] = set()
    for node in reversed(list(nodes)):
        for _, weight in node.weights:
            if weight in targets:
                leading.add(node)
                break
        else:
            for _, parent, _ in node.parents:
                if parent in leading or parent in targets:
                    leading.add(node)
                    break
    return leading


def downstream(backward: Backward, nodes: Collection[Node]) -> set[Node]:
    """These nodes, and those of the backward's graph that lead to them."""
    found = set(nodes)
    for node in reversed(backward.reach):
        if any(edge.node in found for edge in node.parents):
            found.add(node)
    return found
