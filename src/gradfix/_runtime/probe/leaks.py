"""Notices a step that applies gradients which were not meant for it."""

from __future__ import annotations

from typing import Any

from .journal import Journal

_LAYERS = ("Addmm", "Mm", "Convolution", "Linear", "Bmm")
_STEPS_WITHOUT_CLEAR = 3


class _Pass:
    def __init__(self, stack: Any, place: Any, through: set[tuple[int, int]]) -> None:
        self.stack, self.place = stack, place
        self.through = through  # it runs a layer of one optimizer on its way to another's weights
        self.meant_for: set[int] = set()


class _Held:
    """What one optimizer's weights have in `.grad`, as far as one of them shows."""

    def __init__(self, weight: Any) -> None:
        self.weight, self.total = weight, _total(weight)
        self.passes: list[_Pass] = []
        self.steps = 0


class Leaks:
    """Optimizers are numbered by single bits."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: dict[int, _Held] = {}
        self._latest: _Pass | None = None
        self._through: dict[Any, set[tuple[int, int]]] = {}
        self._told: set[Any] = set()

    def before_pass(self) -> None:
        """Gradients that have changed in any way have been seen to."""
        self._held = {
            o: held for o, held in self._held.items() if _total(held.weight) == held.total
        }

    def after_pass(self, stack: Any, place: Any, nodes: Any, owners: dict[int, int]) -> None:
        if stack not in self._through:
            self._through[stack] = _layers_on_the_way(nodes, owners)
        self._latest = latest = _Pass(stack, place, self._through[stack])
        leaves = (node.variable for node in nodes if not nodes[node] and hasattr(node, "variable"))
        reached = {owners.get(id(leaf), 0): leaf for leaf in leaves}
        for owner, leaf in reached.items():
            held = self._held.get(owner) or _Held(leaf)
            held.total, held.passes = _total(held.weight), [*held.passes[-3:], latest]
            if held.total and owner and not owner & (owner - 1):
                self._held[owner] = held

    def after_step(self, owner: int, place: Any) -> None:
        latest, held = self._latest, self._held.get(owner)
        if latest is None or held is None or held.passes[-1] is not latest:
            return
        held.steps += owner not in latest.meant_for
        latest.meant_for.add(owner)
        held.total = _total(held.weight)  # it may have been clipped
        for earlier in held.passes[:-1]:
            are_rivals = owner not in earlier.meant_for and any(
                ((owner, other) in earlier.through) != ((other, owner) in latest.through)
                for other in earlier.meant_for - latest.meant_for
            )
            is_old = owner in earlier.meant_for and held.steps >= _STEPS_WITHOUT_CLEAR
            if (are_rivals or is_old) and latest.stack not in self._told:
                self._told.add(latest.stack)
                self._journal.write("leak", left=earlier.place, own=latest.place, step=place)


def _total(weight: Any) -> float:
    gradient = weight.grad
    return 0.0 if gradient is None else float(gradient.detach().abs().sum())


def _layers_on_the_way(nodes: dict[Any, list[Any]], owners: dict[int, int]) -> set[tuple[int, int]]:
    if any(
        hasattr(node, "saved_tensors") or hasattr(node, "_forward_cls") for node in map(type, nodes)
    ):
        return set()  # such as a gradient reversal, which is there to send gradients on
    behind: dict[Any, set[int]] = {}
    waiting = list(nodes)
    while waiting:
        node = waiting[-1]
        open_parents = [parent for parent in nodes[node] if parent not in behind]
        if open_parents:
            waiting += open_parents
            continue
        own = {owners.get(id(node.variable), 0)} if hasattr(node, "variable") else set()
        behind[waiting.pop()] = own.union(*(behind[parent] for parent in nodes[node]))
    return {
        (layer, other)
        for node, parents in nodes.items()
        if type(node).__name__.startswith(_LAYERS)
        for weight in parents
        if all(hasattr(part, "variable") for part in nodes[weight] or [weight])
        for layer in behind[weight]
        for other in behind[node] - {layer}
    }
