"""What the caller asks of one run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gradfix._interp.facts import Facts
    from gradfix._rules.model import Report, Rule
    from gradfix._source.project import SourceFile


class Seen(NamedTuple):
    """A fault that a run has shown by itself."""

    rule: Rule
    report: Report
    lines: frozenset[tuple[Path, int]]  # a finding that touches one of these tells the same


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What a run has shown of one program."""

    start: tuple[Path, str]  # the outermost of the project's functions; empty for a script's body
    files: frozenset[Path]  # that it has loaded
    training: frozenset[tuple[Path, str]]  # the functions round its backward passes and steps
    facts: Facts
    faults: tuple[Seen, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Options:
    """A field left at None is taken from `[tool.gradfix]`."""

    select: tuple[str, ...] | None = None  # codes or names
    ignore: tuple[str, ...] = ()
    unsafe_fixes: bool | None = None
    errors_only: bool | None = None
    rejected: frozenset[str] = frozenset()  # ids of findings whose fixes must not be made
    workers: int | None = None
    directory: Path | None = None  # stands in for the working directory
    on_progress: Callable[[int, int], None] | None = None  # done, in all
    observed: Observed | None = None
    # With a run to confirm them, fixes that rest on guesses count as safe: all but these ids.
    distrusted: frozenset[str] | None = None
    unsaved: Mapping[Path, bytes] = field(default_factory=dict)  # in place of what is on disk
    parsed: dict[Path, SourceFile] | None = None  # kept up to date, for the caller's next run
