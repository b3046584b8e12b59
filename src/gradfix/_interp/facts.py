"""What a run of the program has shown, and how the interpreter looks it up."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gradfix._interp import syntax

# The file, the enclosing definitions and the expression: a fix that shifts lines changes none.
SiteKey = tuple[Path, tuple[str, ...], str]
Description = Mapping[str, Any]  # of a value; `_interp/described.py` reads it


class Sighting(NamedTuple):
    time: int  # the how-manieth evaluation; it also stands for those up to the next sighting
    keys: Sequence[object]  # the first two arguments; None where one is not a plain constant
    value: Description | None
    is_setting: bool  # read from a mapping or a namespace


@dataclass(frozen=True)
class Facts:
    """For each key, the sightings at each place that has it."""

    sightings: Mapping[SiteKey, Sequence[Sequence[Sighting]]] = field(default_factory=dict)

    def look_up(self, key: SiteKey, given: Sequence[object], time: int | None) -> Sighting | None:
        """By its arguments or, if they do not settle it and `time` is known, by its turn."""
        places = self.sightings.get(key, ())
        fitting = [s for place in places for s in place if _fits(s.keys, given)]
        if fitting and all(other.value == fitting[0].value for other in fitting):
            is_only_later = all(place[0].time for place in places) and not any(given)
            if not is_only_later:
                return fitting[0]
        if len(places) != 1 or time is None:
            return None
        latest = next((s for s in reversed(places[0]) if s.time <= time), None)
        return latest if latest and _fits(latest.keys, given) else None


def _fits(seen: Sequence[object], given: Sequence[object]) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(seen, given, strict=False))


def site_key(path: Path, tree: ast.Module, node: ast.expr) -> SiteKey:
    names, block = [], tree.body
    while scope := syntax.scope_at(block, node.lineno):
        names.append(scope.name)
        block = scope.body
    return path, tuple(names), ast.dump(node)
