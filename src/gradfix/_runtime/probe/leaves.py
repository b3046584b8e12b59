"""Follows the tensors that get gradients but no optimizer, to see which are updated by hand."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from .digests import Digester
from .graphs import nodes_under


class Leaves:
    def __init__(self, digester: Digester) -> None:
        self._digester = digester
        # By id, since tensors compare element by element; weakly, to keep nothing alive.
        self._known: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._owned: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._names: dict[int, str] = {}
        self._pending: list[tuple[Any, int, dict[str, object]]] = []

    def give_to_optimizer(self, parameters: Iterable[Any]) -> None:
        for parameter in parameters:
            self._owned[id(parameter)] = parameter
            self._known.pop(id(parameter), None)

    def discover(self, roots: Iterable[Any]) -> None:
        for leaf in _leaves_under(roots):
            self._meet(leaf)

    def note_accumulated(self) -> None:
        self._note((leaf, leaf.grad) for leaf in list(self._known.values()))

    def note_returned(self, inputs: Iterable[Any], gradients: Iterable[Any]) -> None:
        pairs = [pair for pair in zip(inputs, gradients) if hasattr(pair[0], "grad_fn")]  # noqa: B905
        for tensor, _ in pairs:
            self._meet(tensor)
        self._note(pair for pair in pairs if id(pair[0]) in self._known)

    def settle(self) -> list[dict[str, object]]:
        """The gradients last noted, each with whether its tensor has been written since."""
        settled, pending, self._pending = [], self._pending, []
        for leaf, value, entry in pending:
            if id(leaf) not in self._owned:
                settled.append({**entry, "updated": self._digester.checksum(leaf) != value})
        return settled

    def _meet(self, leaf: Any) -> None:
        if id(leaf) not in self._known and id(leaf) not in self._owned:
            self._known[id(leaf)] = leaf
            # A fix may change the order in which leaves are met, but not their first values.
            self._names[id(leaf)] = f"{tuple(leaf.shape)} {self._digester.checksum(leaf)}"

    def _note(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        for leaf, gradient in pairs:
            if gradient is not None:
                entry: dict[str, object] = {
                    "name": self._names[id(leaf)],
                    "digest": self._digester.digest(gradient),
                }
                # Held, so that its update is seen even if the program then drops it.
                held = leaf if leaf.is_leaf else leaf.detach()
                self._pending.append((held, self._digester.checksum(leaf), entry))


def _leaves_under(roots: Iterable[Any]) -> Iterator[Any]:
    roots = list(roots)
    yield from (root for root in roots if getattr(root, "is_leaf", False))
    yield from (node.variable for node in nodes_under(roots) if hasattr(node, "variable"))
