"""Turns a notebook cell into plain Python of the same length, line for line."""

from __future__ import annotations

import re
from typing import NamedTuple

from gradfix._source.parsing import parses
from gradfix._source.span import Splice
from gradfix._source.text import BLOCK_OPENER, apply_splices, starts_indented

_WRAPS_PYTHON = frozenset({"time", "timeit", "capture", "prun"})
_CELL_MAGIC = re.compile(r"\s*+%%(\w+)[^\r\n]*")
_REST = r"(?:\\(?:\r\n|\r|\n)|[^\r\n])*"
_TARGETS = r"[\w.]+(?:\[[^\]\r\n]*\])?(?:[ \t]*,[ \t]*[\w.]+)*"
_COMMAND = re.compile(rf"[ \t]*(?P<targets>{_TARGETS}[ \t]*=[ \t]*)?(?P<command>[%!]{_REST})")
_HELP = re.compile(r"[ \t]*(?P<command>\?[^\r\n]*|[\w.*\[\]]+\?\??[ \t]*(?![^\r\n]))")
_BARE_COMMAND = re.compile(
    r"\s*(?P<command>(?:pip|conda|cd|ls|cat|cp|mv|rm|mkdir)[ \t][^\r\n]*+)\s*"
)
_TIMER = re.compile(r"%(?:time|timeit|prun)[ \t]+(?:-[nrp][ \t]*\d+[ \t]+|-[qotc][ \t]+)*")
_TOKEN = re.compile(
    r"""\#[^\r\n]*
      | (?P<long>'''|\"\"\")(?:\\.|.)*?(?P=long)
      | (?P<short>['"])(?:\\\r\n|\\.|[^\r\n\\])*?(?P=short)
      | \\(?:\r\n|.)
      | (?P<open>[(\[{]) | (?P<close>[)\]}]) | (?P<end>\r\n|\r|\n)""",
    re.VERBOSE | re.DOTALL,
)


class Masked(NamedTuple):
    code: str
    masks: tuple[tuple[int, int], ...]  # the stretches of `code` that differ from the cell
    repeated: tuple[tuple[int, int], ...]  # the stretches that `timeit` runs over and over


def mask_magics(source: str, *, is_script: bool = False) -> Masked | None:
    """None for a cell in another language. A script is an export, with its cells run together."""
    masks, repeated, at = [], [], 0
    while not is_script and (header := _CELL_MAGIC.match(source, at)):
        if header[1] not in _WRAPS_PYTHON and not written_module(header[0]):
            return None
        start, at = header.start(1) - len("%%"), header.end()
        if _repeats(header[0].lstrip()[1:]):
            repeated.append((at + 1, len(source)))
        start = len(source[:start].rstrip(" \t"))
        opens_block = starts_indented(source[at:]) and not _CELL_MAGIC.match(source, at)
        masks.append(_mask(source, start, at, BLOCK_OPENER if opens_block else "..."))
    preamble = [(-1, at)] if at else []  # nothing may be put before a cell magic
    bare = _BARE_COMMAND.fullmatch(source)
    if bare and not parses(bare["command"]):
        masks.append(_mask(source, *bare.span("command"), "..."))
        at = len(source)
    while at < len(source):
        if command := _COMMAND.match(source, at):
            masks.append(_mask_command(source, command))
            at = command.end()
            if _repeats(command["command"]):
                repeated.append((command.start(), at))
        elif command := _HELP.match(source, at):
            masks.append(_mask(source, *command.span("command"), "..."))
            at = command.end()
        at = _next_statement(source, at)
    return Masked(
        apply_splices(source, masks), (*preamble, *(mask[:2] for mask in masks)), tuple(repeated)
    )


def written_module(cell: str) -> str | None:
    """The name of the module that a `%%writefile` cell writes."""
    match = re.match(r"""\s*%%(?:write)?file\s+(?:-a\s+)?['"]?(?:\S*/)?([\w-]+)\.py\b""", cell)
    return match[1] if match else None


def _repeats(magic: str) -> bool:
    is_once = all(re.search(rf"\s-{flag}\s*1\b", magic) for flag in "nr")
    return magic.startswith("%timeit") and not is_once


def _mask_command(source: str, command: re.Match[str]) -> Splice:
    start, end = command.span("command")
    assigned = command["targets"] is not None
    timer = _TIMER.match(source, start, end)
    if timer:
        # What is timed really runs: hiding a backward pass could make a needed graph look unused.
        stand_in = "" if assigned else "...;"
        if parses(("_ = " if assigned else stand_in) + source[timer.end() : end]):
            return _mask(source, start, timer.end(), stand_in)
    return _mask(source, start, end, "__" if assigned else "...")


def _mask(source: str, start: int, end: int, stand_in: str) -> Splice:
    blank = re.sub(r"[^\r\n]", " ", source[start:end])
    if not blank.startswith(" " * len(stand_in)):
        stand_in = "0"
    return Splice(start, end, stand_in + blank[len(stand_in) :])


def _next_statement(source: str, at: int) -> int:
    """Where the next logical line starts: `%` and `!` inside strings or brackets are Python's."""
    depth = 0
    for token in _TOKEN.finditer(source, at):
        depth += bool(token["open"]) - bool(token["close"])
        if token["end"] and depth <= 0:
            return token.end()
    return len(source)
