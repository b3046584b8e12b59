"""The commands of `--run` and `--verify`, with their limits."""

from __future__ import annotations

import math
import shlex
from dataclasses import dataclass

from gradfix._results import GradfixError
from gradfix._runtime import OBSERVED_STEPS, STEPS, TIMEOUT

_SHELL_OPERATORS = frozenset(["&&", "||", "|", ";", "&", "<", ">", ">>", "2>&1"])


@dataclass(frozen=True)
class Gate:
    command: tuple[str, ...]
    steps: int
    timeout: float


def gates_of(
    run: str | None, verify: str | None, steps: int | None, timeout: float | None
) -> tuple[Gate | None, Gate | None]:
    """For `--run`, and for `--verify`."""
    if run is None and verify is None and (steps, timeout) != (None, None):
        raise GradfixError("--steps and --timeout need --verify or --run")
    check_limits(steps, timeout)

    def gate(option: str, command: str | None, usual_steps: int) -> Gate | None:
        words = None if command is None else _words(option, command)
        return Gate(words, steps or usual_steps, timeout or TIMEOUT) if words else None

    return gate("--run", run, OBSERVED_STEPS), gate("--verify", verify, STEPS)


def check_limits(steps: int | None, timeout: float | None) -> None:
    if steps is not None and steps < 1:
        raise GradfixError("--steps must be at least 1")
    if timeout is not None and not 0 < timeout < math.inf:
        raise GradfixError("--timeout must be a number of seconds above 0")


def _words(option: str, command: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise GradfixError(f"cannot read the command of {option}: {str(error).lower()}") from error
    if not words:  # an unset shell variable must not switch the check off
        raise GradfixError(f'{option} needs a command, such as "python train.py"')
    if not _SHELL_OPERATORS.isdisjoint(words):
        raise GradfixError(f"{option} runs its command without a shell; wrap it in sh -c '...'")
    return words
