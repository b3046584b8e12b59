"""What the caller asks of one run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Options:
    """A field left at None is taken from `[tool.gradfix]`."""

    select: tuple[str, ...] | None = None  # codes or names
    ignore: tuple[str, ...] = ()
    unsafe_fixes: bool | None = None
    rejected: frozenset[str] = frozenset()  # ids of findings whose fixes must not be made
    workers: int | None = None
    directory: Path | None = None  # stands in for the working directory
    on_progress: Callable[[int, int], None] | None = None  # done, in all
