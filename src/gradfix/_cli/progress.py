"""A progress bar that shows only on a terminal, and only when a run takes a while."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from gradfix._cli.console import Console

_DELAY = 0.5
_INTERVAL = 0.1
_LENGTH = 30
_ERASE = b"\r\x1b[K"


@contextmanager
def progress_bar(console: Console) -> Iterator[Callable[[int, int], None] | None]:
    """Drawn from the callback, not from a thread, so that the engine is free to fork."""
    due = monotonic() + _DELAY
    shown = False

    def draw(done: int, total: int) -> None:
        nonlocal due, shown
        if monotonic() < due or not total:
            return
        due, shown = monotonic() + _INTERVAL, True
        line = f"{done}/{total} [{'#' * (_LENGTH * done // total):<{_LENGTH}}]"
        console.write(_ERASE + line[: shutil.get_terminal_size().columns - 1].encode())

    try:
        yield draw if console.can_redraw else None
    finally:
        if shown:
            console.write(_ERASE)
