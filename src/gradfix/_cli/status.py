"""How a command ends: with an exit status, and never with a traceback."""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum

from gradfix._cli.console import Console
from gradfix._results import GradfixError, Result


class Status(IntEnum):
    CLEAN = 0
    FOUND = 1
    FAILED = 2
    INTERRUPTED = 130

    @classmethod
    def of(cls, result: Result, *, found: bool) -> "Status":
        if any(skipped.failure or skipped.has_backward for skipped in result.skipped):
            return cls.FAILED
        return cls.FOUND if found else cls.CLEAN


def status_of(command: Callable[[], Status]) -> Status:
    try:
        return command()
    except KeyboardInterrupt:
        return _complain("interrupted", Status.INTERRUPTED)
    except GradfixError as error:
        return _complain(str(error))
    except Exception as error:
        if os.environ.get("GRADFIX_TRACEBACK"):
            raise
        cause = f"{type(error).__name__}: {error}"
        return _complain(f"internal error: {cause} (GRADFIX_TRACEBACK=1 shows where)")


def _complain(message: str, status: Status = Status.FAILED) -> Status:
    console = Console.err()
    with suppress(GradfixError):
        console.print([f"{console.style('error:', 'error')} {console.style(message)}"])
    return status
