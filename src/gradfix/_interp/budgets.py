"""Limits on one run. They count steps, never seconds, so every machine gives the same result."""

from typing import NamedTuple


class Allowance(NamedTuple):
    steps: int
    guard_steps: int
    guard_steps_per_call: int | None = None  # a call that needs more is broken off


THOROUGH = Allowance(120_000, 200_000)
WARY = Allowance(120_000, 300_000, 2_000)  # for a second try, where conditions were too entangled
GLANCE = Allowance(1_000, 6_000)
PATIENCE = 6_000  # for a run that starts in a function, until it meets a call of interest
STEPS_PER_SIDE_CALL = 8_000  # a call that leads to nothing watched, such as a model's constructor
MILESTONES = 1_500
CALL_DEPTH = 40
RECURSION = 2
GUARD_STEPS_PER_STEP = 8  # what work on guards counts as, against the budget of a side call
CHOICES = 16
NUMBERS_TOLD_APART = 3
CONSTANTS_TOLD_APART = 64
UNROLLED_TRIPS = 24


class BudgetError(Exception):
    """The run is too large to finish."""


class EntangledError(BudgetError):
    def __init__(self) -> None:
        super().__init__("its conditions are too entangled")


class BrokenOffError(Exception):
    """A call is given up, and counts as unknown."""


class FruitlessError(Exception):
    """A caller is given up, so that what it may call is run by itself."""
