"""`--verify COMMAND`: the run that fixes must pass before they are written or proposed."""

from __future__ import annotations

import math
import shlex
from dataclasses import dataclass

from gradfix._results import GradfixError
from gradfix._runtime import STEPS, TIMEOUT

_SHELL_OPERATORS = frozenset(["&&", "||", "|", ";", "&", "<", ">", ">>", "2>&1"])


@dataclass(frozen=True)
class Gate:
    command: tuple[str, ...]
    steps: int
    timeout: float


def gate_of(command: str | None, steps: int | None, timeout: float | None) -> Gate | None:
    if command is None:
        if steps is not None or timeout is not None:
            raise GradfixError("--steps and --timeout need --verify")
        return None
    if steps is not None and steps < 1:
        raise GradfixError("--steps must be at least 1")
    if timeout is not None and not 0 < timeout < math.inf:
        raise GradfixError("--timeout must be a number of seconds above 0")
    return Gate(_words(command), steps or STEPS, timeout or TIMEOUT)


def _words(command: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(command))
    except ValueError as error:
        raise GradfixError(f"cannot read the command of --verify: {str(error).lower()}") from error
    if not words:  # an unset shell variable must not switch the check off
        raise GradfixError('--verify needs a command, such as "python train.py"')
    if not _SHELL_OPERATORS.isdisjoint(words):
        raise GradfixError("--verify runs its command without a shell; wrap it in sh -c '...'")
    return words
