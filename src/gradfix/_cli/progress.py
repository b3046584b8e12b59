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


class StatusLine:
    def __init__(self, console: Console) -> None:
        self._console, self._shown = console, ""

    def show(self, text: str) -> None:
        if self._console.can_redraw and text != self._shown:
            self._shown = text
            self._console.write(_ERASE + text[: shutil.get_terminal_size().columns - 1].encode())

    def erase(self) -> None:
        if self._shown:
            self._shown = ""
            self._console.write(_ERASE)


@contextmanager
def progress_bar(console: Console) -> Iterator[Callable[[int, int], None] | None]:
    """Drawn from the callback, not from a thread, so that the engine is free to fork."""
    due, line = monotonic() + _DELAY, StatusLine(console)

    def draw(done: int, total: int) -> None:
        nonlocal due
        if monotonic() >= due and total:
            due = monotonic() + _INTERVAL
            line.show(f"{done}/{total} [{'#' * (_LENGTH * done // total):<{_LENGTH}}]")

    try:
        yield draw if console.can_redraw else None
    finally:
        line.erase()
