"""Writes down the values that come into the project's code from where no reading can follow."""

from __future__ import annotations

from typing import Any

from .descriptions import SCALARS, Describer, holds_settings
from .journal import Journal
from .sites import OWNER

_MOST_TIMES = 48  # that one site is described


class _Site:
    __slots__ = ("is_setting", "keys", "latest", "scalars", "times")

    def __init__(self) -> None:
        self.times = 0
        self.is_setting = False
        self.keys: list[Any] = [None, None]  # its first two arguments, where they are plain
        self.latest: Any = None
        self.scalars: set[Any] = set()


class Values:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.describer = Describer()
        self._sites: dict[str, _Site] = {}
        self.closed: set[str] = set()  # nothing more is to be learnt there

    def given(self, name: str, position: int, value: Any) -> None:
        site = self._sites.get(name) or self._sites.setdefault(name, _Site())
        if position == OWNER:
            site.is_setting = holds_settings(value)
        else:
            site.keys[position] = value if type(value) in SCALARS else None

    def seen(self, name: str, value: Any) -> None:
        site = self._sites.get(name) or self._sites.setdefault(name, _Site())
        site.times += 1
        is_scalar = type(value) in SCALARS
        if site.times > _MOST_TIMES:
            if not (is_scalar and site.is_setting):
                self.closed.add(name)
            elif value not in site.scalars:
                self.closed.add(name)
                self._journal.write("varies", site=name)
            return
        if is_scalar:
            site.scalars.add(value)
        entry = [*site.keys], self.describer.describe(value)
        if entry != site.latest and (entry[1] or (site.latest and site.latest[1])):
            fields = {"time": site.times - 1, "is_setting": site.is_setting}
            self._journal.write("value", site=name, keys=entry[0], value=entry[1], **fields)
        site.latest = entry
