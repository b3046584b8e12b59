"""Standard output and standard error, whatever they are connected to."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import TextIO

from gradfix._report.style import Style, without_runner_commands
from gradfix._results import GradfixError
from gradfix._source.reading import describe


class Console:
    def __init__(self, stream: TextIO | None) -> None:
        """A stream is None if the program was started with it closed."""
        self._stream = stream
        self.is_terminal = stream is not None and stream.isatty()
        self.can_redraw = self.is_terminal and os.environ.get("TERM") != "dumb"
        self.style = Style(
            colour=self.can_redraw and not os.environ.get("NO_COLOR"),
            encoding=getattr(stream, "encoding", None) or "utf-8",
        )

    @classmethod
    def out(cls) -> Console:
        return cls(sys.stdout)

    @classmethod
    def err(cls) -> Console:
        return cls(sys.stderr)

    def print(self, lines: Iterable[str], *, is_exact: bool = False) -> None:
        """Unless exact, no line can pass for an order to a CI runner that reads the log."""
        lines = lines if is_exact or self.is_terminal else map(without_runner_commands, lines)
        text = "".join(line + os.linesep for line in lines)
        self.write(text.encode(self.style.encoding, "backslashreplace"))

    def write(self, data: bytes) -> None:
        if self._stream is None or not data:
            return
        try:
            self._stream.buffer.write(data)
            self._stream.flush()
        except OSError as error:
            # Otherwise Python flushes again on its way out, and complains.
            sink = os.open(os.devnull, os.O_WRONLY)
            os.dup2(sink, self._stream.fileno())
            os.close(sink)
            if not isinstance(error, BrokenPipeError):  # `| head` has simply seen enough
                raise GradfixError(f"cannot write the output: {describe(error)}") from error
