"""Colour, and users' text made fit for a terminal."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

Tone = Literal["strong", "error", "warning", "good", "frame", "added", "removed"]

_SEQUENCES: dict[Tone, str] = {
    "strong": "1",
    "error": "1;31",
    "warning": "1;33",
    "good": "1;32",
    "frame": "36",
    "added": "32",
    "removed": "31",
}
JOINER = "\N{WORD JOINER}"  # unseen, but no pattern of a forge or a CI runner matches across it
_RUNNER_COMMAND = re.compile(r"^\s*:(?=:)|#(?=#\w*\[)")
_TAB = "    "
# Controls, invisible format marks (those that reverse text, for one), surrogates, line breaks.
_INVISIBLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})


@dataclass(frozen=True, kw_only=True)
class Style:
    colour: bool = False
    encoding: str = "utf-8"

    def __call__(self, text: str, tone: Tone | None = None) -> str:
        """One line of text that cannot steer the terminal, in the given tone."""
        if not text.isprintable():
            text = "".join(map(_visible, text.replace("\t", _TAB)))
        text = text.encode(self.encoding, "backslashreplace").decode(self.encoding, "replace")
        return f"\x1b[{_SEQUENCES[tone]}m{text}\x1b[0m" if tone and text and self.colour else text

    def width(self, text: str) -> int:
        """How many cells of the terminal `text` takes when shown."""
        return sum(map(_cells, self(text)))


def without_runner_commands(line: str) -> str:
    """A line that a CI runner, reading it in a log, will not take for an order."""
    return _RUNNER_COMMAND.sub(rf"\g<0>{JOINER}", line)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun if number == 1 else noun + 's'}"


def _visible(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    if unicodedata.category(character) in _INVISIBLE:
        return character.encode("unicode_escape").decode()
    return character


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1
