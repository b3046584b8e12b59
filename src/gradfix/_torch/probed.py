"""What `tests/probe` measured of torch's operators, layers and distributions.

An argument is named by its *slot*: its position as text, or its keyword if it has no position.
A layer's weights are slots too, and so is `RESULT`.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Literal

RESULT = "result"


@dataclass(frozen=True, slots=True)
class Form:
    """What an operation does when it is called in one way."""

    graphs: Sequence[bool] = ()  # whether each result has one; a lone entry stands for all
    integer: bool = False
    fields: Sequence[str] = ()  # of a named tuple
    view: Literal["always", "sometimes", "never"] = "never"  # of the first argument
    ignores: Sequence[str] = ()  # slots that get no gradient
    keeps: Sequence[str] = ()  # it saves something if one of these slots needs a gradient
    may_keep: bool = False
    saves: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for the sake of those slots
    may_save: Sequence[str] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Operation:
    name: str
    forms: Mapping[str, Form]  # by `tensor`, `tuple` or `number`, and `of two` for two tensors
    parameters: Sequence[str] = ()
    is_cast: bool = False  # under autocast it works on copies
    # The rest is for layers.
    options: Sequence[str] = ()  # the constructor's parameters
    weights: Sequence[str] = ()
    switches: Mapping[str, tuple[bool, Sequence[str]]] = field(default_factory=dict)  # of weights
    is_idle_in_eval: bool = False


@cache
def _section(name: str) -> dict[str, Any]:
    return {spelling: facts for names, facts in _data()[name] for spelling in names.split()}


@cache
def _data() -> Any:
    return json.loads(Path(__file__).with_name("probed.json").read_bytes())


def measured(name: str) -> Operation | None:
    facts = _section("operators").get(name) or _section("layers").get(name)
    if facts is None:
        return None
    forms = {kind: Form(**form) for kind, form in facts["forms"].items()}
    return Operation(name, **facts | {"forms": forms})


def members_without_graph(distribution: str) -> Sequence[str] | None:
    members: Sequence[str] | None = _section("distributions").get(distribution)
    return members


@cache
def integer_types() -> frozenset[str]:
    return frozenset(_data()["integer_types"][0].split())


def classes_of(layer: str) -> Sequence[str] | None:
    """The names of its class and of that one's bases."""
    bases: Sequence[str] | None = _section("bases").get(layer)
    return None if bases is None else (layer, *bases)
