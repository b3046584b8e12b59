"""How often the bot tries, and how long it waits."""

from time import sleep

ATTEMPTS = 5
LONGEST_WAIT = 900  # seconds; beyond that, a later run is the better cure


def wait(seconds: float) -> None:
    if seconds > 0:
        sleep(seconds)


def back_off(attempt: int) -> None:
    wait(2 ** (attempt - 1))
