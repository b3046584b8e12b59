"""What `--run` looks at in each backward pass and step."""

from __future__ import annotations

import weakref
from collections import Counter
from itertools import cycle
from typing import Any

from .graphs import Graphs, node_of, nodes_under
from .journal import Journal
from .leaks import Leaks
from .piles import Pile
from .places import calling_place, own_stack

_STEPS_SEARCHED = 2  # for the weights that a forward pass uses


class Watch:
    def __init__(self, journal: Journal, graphs: Graphs) -> None:
        self._journal, self._graphs = journal, graphs
        self._leaks = Leaks(journal)
        self._places: dict[Any, Any] = {}  # by stack
        self._piles: dict[Any, Pile] = {}
        self._owners: dict[int, int] = {}  # by a weight's id: a bit for each of its optimizers
        self._optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._steps: dict[int, Any] = {}  # each optimizer's latest
        self._counts: Counter[int] = Counter()
        self._unfed: dict[int, dict[int, str]] = {}  # used weights, with no gradient so far
        self._fed: set[int] = set()  # by any optimizer, since several may share a weight

    def adopt(self, optimizer: Any, number: int) -> None:
        self._optimizers[number] = optimizer
        for weight in parameters(optimizer):
            self._owners[id(weight)] = self._owners.get(id(weight), 0) | 1 << number

    def _here(self) -> tuple[Any, Any]:
        stack = own_stack()
        if stack not in self._places:
            self._places[stack] = calling_place()
            self._journal.write("stack", frames=stack)
        return stack, self._places[stack]

    def before_pass(self) -> None:
        self._here()
        self._leaks.before_pass()

    def after_pass(self, roots: list[Any], *, accumulates: bool, retains: bool) -> None:
        (stack, place), nodes = self._here(), nodes_under(roots)
        if not retains:
            self._graphs.note_freed(nodes, place)
        if accumulates and nodes:
            self._leaks.after_pass(stack, place, nodes, self._owners)
            if stack not in self._piles:
                self._piles[stack] = Pile(self._journal, place)
            self._piles[stack].add(
                next(filter(None, map(node_of, roots))), sum(self._counts.values())
            )

    def autopsy(self, roots: list[Any]) -> dict[str, Any] | None:
        steps = [
            (weight, self._steps[number])
            for number, optimizer in self._optimizers.items()
            if number in self._steps
            for weight in parameters(optimizer)
        ]
        return self._graphs.autopsy(roots, steps)

    def after_step(self, optimizer: Any, number: int, gradients: list[object]) -> None:
        """`gradients` are from before the step, which may clear them."""
        self._steps[number] = place = self._here()[1]
        self._leaks.after_step(1 << number, place)
        self._counts[number] += 1
        weights, used = parameters(optimizer), self._graphs.used
        is_first = self._counts[number] == 1
        if is_first:
            self._unfed[number] = {id(w): used[id(w)] for w in weights if used and id(w) in used}
        if self._counts[number] == _STEPS_SEARCHED:
            self._graphs.used = None
        if is_first or any(self._unfed.values()):
            self._fed.update(id(w) for w, gradient in zip(cycle(weights), gradients) if gradient)
            self._tell_unfed(number if is_first else None)

    def _tell_unfed(self, newcomer: int | None) -> None:
        for number, before in self._unfed.items():
            left = {weight: site for weight, site in before.items() if weight not in self._fed}
            if left != before or number == newcomer:
                self._unfed[number], step = left, self._steps[number]
                self._journal.write("unfed", number=number, step=step, used=list(left.values()))


def parameters(optimizer: Any) -> list[Any]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]
