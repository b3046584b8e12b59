"""The generator's choices, drawn from Hypothesis."""

from collections.abc import Sequence
from typing import TypeVar

from hypothesis import strategies as st

T = TypeVar("T")


class Choices:
    """Draws only integers below 100.

    Hypothesis mixes larger ones that it finds in loaded modules into its draws, so an edit to
    gradfix would change what a seed generates.
    """

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, limit: int) -> int:
        return self._draw(st.integers(0, min(limit, 100) - 1))

    def among(self, options: Sequence[T]) -> T:
        while len(options) > 100:
            options = options[self.below(10) :: 10]
        return options[self.below(len(options))]

    def pick(self, *options: T) -> T:
        return self.among(options)

    def chance(self, percent: int) -> bool:
        return self.below(100) >= 100 - percent
