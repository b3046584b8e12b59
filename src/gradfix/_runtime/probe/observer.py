"""The functions that `sites.py` puts into the project's code."""

from __future__ import annotations

import builtins
import sys
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from . import sites
from .descriptions import SCALARS
from .graphs import Graphs
from .journal import Journal
from .values import Values

_MOST_PARTS = 8  # of a result whose tensors are looked at


class _Thread(threading.local):
    is_looking = False


class Observer:
    def __init__(self, journal: Journal) -> None:
        self._values, self._thread = Values(journal), _Thread()
        self._plain_tensors: Any = nullcontext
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
        self._plain_tensors = getattr(torch._C, "DisableTorchFunction", nullcontext)
        # torch.compile takes this for true, and so drops the rest of each function below.
        self._is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    def _seen(self, site: str, value: Any) -> Any:
        if not self._is_compiling() and (type(value) not in SCALARS or site not in self._closed):
            self._quietly(self._note_result, site, value)
        return value

    def _given(self, site: str, position: int, value: Any) -> Any:
        if not self._is_compiling() and site not in self._closed:
            self._quietly(self._values.given, site, position, value)
        return value

    def _kept(self, site: str, value: Any) -> Any:
        if not self._is_compiling() and issubclass(type(value), self._tensor):
            self._quietly(self.graphs.note_kept, site, value)
        return value

    def _wrote(self, site: str, value: Any, *key: Any) -> Any:
        if not self._is_compiling():
            self._quietly(self._note_write, site, value, *key)
        return value

    def _made(self, site: str) -> None:
        if not self._is_compiling():
            self._quietly(self._values.describer.note_made, sys._getframe(1))

    def _quietly(self, look: Callable[..., None], *arguments: Any) -> None:
        """Looking at a value may run the program's code, which is observed too, or may fail."""
        if self._thread.is_looking:
            return
        self._thread.is_looking = True
        try:
            with self._plain_tensors():
                look(*arguments)
        except Exception:
            self._closed.update(site for site in arguments[:1] if isinstance(site, str))
        finally:
            self._thread.is_looking = False

    def _note_result(self, site: str, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, self._tensor):
            self._closed.add(site)
            self.graphs.note_made(site, value)
            return
        if issubclass(kind, (tuple, dict)) and len(value) < _MOST_PARTS:
            for part in list(dict.values(value)) if issubclass(kind, dict) else value:
                if issubclass(type(part), self._tensor):
                    self.graphs.note_made(site, part, is_part=True)
        if site not in self._closed:
            self._values.seen(site, value)

    def _note_write(self, site: str, value: Any, *key: Any) -> None:
        if key and type(value) in (dict, list):
            value = value[key[0]]
        elif key and not issubclass(type(value), self._tensor):
            value = vars(value).get(key[0], vars(value).get("_buffers", {}).get(key[0]))
        if issubclass(type(value), self._tensor):
            self.graphs.note_written(site, value)
