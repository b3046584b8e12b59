"""The functions that `sites.py` puts into the project's code."""

from __future__ import annotations

import builtins
import sys
from typing import Any

from . import sites
from .graphs import Graphs
from .journal import Journal
from .values import Values


class Observer:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._values = journal, Values(journal)
        self._closed = self._values.closed
        self._tensor: Any = ()
        self._is_compiling: Any = bool
        self.graphs = Graphs()
        for name, function in (
            (sites.SEEN, self._seen),
            (sites.GIVEN, self._given),
            (sites.KEPT, self._kept),
            (sites.WROTE, self._wrote),
            (sites.MADE, self._made),
        ):
            setattr(builtins, name, function)

    def meet(self, torch: Any) -> None:
        self._tensor = torch.Tensor
        # torch.compile takes this for true, and so drops the rest of each function below.
        self._is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def _seen(self, site: str, value: Any) -> Any:
        if self._is_compiling():
            return value
        kind = type(value)
        if issubclass(kind, self._tensor):
            self.graphs.note_made(site, value)
            self._closed.add(site)
        elif site not in self._closed:
            self._values.seen(site, value)
        if issubclass(kind, (tuple, dict)) and len(value) < 8:
            for part in dict.values(value) if issubclass(kind, dict) else value:
                if issubclass(type(part), self._tensor):
                    self.graphs.note_made(site, part, is_part=True)
        return value

    def _given(self, site: str, position: int, value: Any) -> Any:
        if not self._is_compiling() and site not in self._closed:
            self._values.given(site, position, value)
        return value

    def _kept(self, site: str, value: Any) -> Any:
        if not self._is_compiling() and issubclass(type(value), self._tensor):
            self.graphs.note_kept(site, value)
        return value

    def _wrote(self, site: str, value: Any, *key: Any) -> Any:
        if not self._is_compiling():
            written = value[key[0]] if key and type(value) in (dict, list) else value
            if issubclass(type(written), self._tensor):
                self.graphs.note_written(site, written)
        return value

    def _made(self, site: str) -> None:
        if not self._is_compiling():
            with self._journal.guard():
                self._values.describer.note_made(sys._getframe(1))
