"""Limits on one run. They count steps, never seconds, so every machine gives the same result."""

STEPS = 120_000
GUARD_STEPS = 60_000  # of a run or a replay; beyond them, guards are widened sooner
GUARD_SIZE = 16  # nodes that one condition may add to those around it
CHOICE_SIZE = 48  # the same, for all options of one value together
STEPS_PER_CONJUNCTION = 48
SEARCH_STEPS = 20_000  # for a case in which a widened guard holds
PATIENCE = 6_000  # for a run that starts in a function, until it meets a call of interest
STEPS_PER_SIDE_CALL = 8_000  # a call that leads to nothing watched, such as a model's constructor
MILESTONES = 1_500
CALL_DEPTH = 40
RECURSION = 2
RECURSION_WITH_SETTINGS = 6  # observed ones are walked to their leaves
GUARD_STEPS_PER_SIDE_CALL = 3_000
IDLE_STEPS = 600  # of such a call, if a loop drops its result, since a network last ran in it
CRUDE_CHOICES = 3
CHOICES = 16
NUMBERS_TOLD_APART = 3
CONSTANTS_TOLD_APART = 64
UNROLLED_TRIPS = 24


class BudgetError(Exception):
    """The run is too large to finish."""


class FruitlessError(Exception):
    """A caller is given up, so that what it may call is run by itself."""
