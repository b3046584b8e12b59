"""The time and memory that the fixes save, where that stands out from the noise."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal

from gradfix._runtime.run import Ending, Run
from gradfix._runtime.verdict import Saving

_Measure = Literal["backward_seconds", "memory", "gpu_memory"]

_LEAST: dict[_Measure, float] = {"backward_seconds": 0.1, "memory": 32 << 20, "gpu_memory": 8 << 20}
_LEAST_SHARE = 0.1
_ABOVE_NOISE = 3


def savings(original: Run, fixed: Run, again: Callable[[], Run]) -> Iterator[Saving]:
    """The noise is the distance between two runs of the original, one on each side of the fixed."""
    if Ending.TIMEOUT in (original.ending, fixed.ending):
        return
    for measure, least in _LEAST.items():
        first, after = _measured(original, measure), _measured(fixed, measure)
        least = max(least, _LEAST_SHARE * first)
        if first - after < least or again().ending is not original.ending:
            continue
        second = _measured(again(), measure)
        before = min(first, second)
        if before - after >= max(least, _ABOVE_NOISE * abs(first - second)):
            yield Saving(measure, before, after)


def _measured(run: Run, measure: _Measure) -> float:
    if measure == "backward_seconds":
        return sum(run.backward_seconds[1:])  # the first pays for loading and warming up
    return run.memory if measure == "memory" else run.gpu_memory
