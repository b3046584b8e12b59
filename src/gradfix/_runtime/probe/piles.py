"""Counts the graphs of each backward pass that are still alive."""

from __future__ import annotations

import weakref
from typing import Any

from .graphs import KEPT, maker_of
from .journal import Journal

_A_PILE = 8
_A_PLATEAU = 3  # passes


class _Token:
    """Lives as long as the node that holds it."""


class Pile:
    def __init__(self, journal: Journal, place: Any) -> None:
        self._journal, self._place = journal, place
        self._alive: weakref.WeakSet[_Token] = weakref.WeakSet()
        self._latest: dict[str, Any] = {}  # the marks of the latest root
        self._steps = -1
        self._count = self._told = self._level_for = 0

    def add(self, root: Any, steps: int) -> None:
        """One graph counts for each step: the losses of one update may well be held together."""
        if "gradfix token" in root.metadata or steps == self._steps:
            return
        self._steps = steps
        kept, self._latest = self._latest.get(KEPT), root.metadata
        root.metadata["gradfix token"] = token = _Token()
        self._alive.add(token)
        before, self._count = self._count, len(self._alive)
        self._level_for = self._level_for + 1 if self._count == before else 0
        is_bounded = self._told and self._level_for == _A_PLATEAU
        if is_bounded or self._count >= max(_A_PILE, 2 * self._told):
            self._told = self._count
            count = 0 if is_bounded else self._count
            self._journal.write(
                "pile", place=self._place, made=maker_of(root), kept=kept, count=count
            )
