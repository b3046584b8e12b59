"""The file through which all processes of a run report, one JSON object a line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager


class Journal:
    def __init__(self, path: str) -> None:
        self._path = path

    def write(self, event: str, **fields: object) -> None:
        line = json.dumps({"event": event, "pid": os.getpid(), **fields}) + "\n"
        # Opened anew each time, since the program may fork, or close what it does not know.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(descriptor, line.encode())
        finally:
            os.close(descriptor)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """A failure of the probe must not pass for one of the program."""
        try:
            yield
        except Exception as error:
            self.write("trouble", message=f"{type(error).__name__}: {error}")
