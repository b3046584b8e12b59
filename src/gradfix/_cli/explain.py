"""`gradfix explain`."""

import os
import re
import stat
import sys
from select import select
from typing import Annotated

import typer

from gradfix._cli.console import Console
from gradfix._cli.request import read_stdin
from gradfix._cli.status import Status
from gradfix._report.style import Style
from gradfix._results import GradfixError

_WAIT = 1.0  # seconds, for a pipe


def explain(
    rule: Annotated[
        str | None,
        typer.Argument(
            metavar="RULE",
            help="A code or a name; or an error message, or - for a traceback on standard input.",
            show_default=False,
        ),
    ] = None,
) -> Status:
    """Explain a rule or one of PyTorch's errors, or list all rules.

    A traceback that is piped in is answered with the findings at its places.
    """
    from gradfix._engine.settings import resolve_rules
    from gradfix._rules.catalog import RULES

    if (error := _error_text(rule)) is not None:
        from gradfix._cli.explain_error import explain_error

        return explain_error(error)
    console = Console.out()
    style = console.style
    if rule is None:
        width = max(len(entry.name) for entry in RULES)
        console.print(
            f"{style(entry.code, 'strong')}  {entry.name:{width}}  {entry.summary}"
            for entry in RULES
        )
        return Status.CLEAN
    codes = resolve_rules([rule], {entry.code: entry.name for entry in RULES})
    if not codes:
        raise GradfixError("the rule's name is empty")
    lines = []
    for entry in RULES:
        if entry.code in codes:
            lines += ["", style(f"{entry.code} {entry.name}", "strong"), ""]
            if not entry.explanation.startswith(entry.summary):
                lines += [entry.summary, ""]
            lines += [_coloured(line, style) for line in entry.explanation.strip().split("\n")]
    console.print(lines[1:])
    return Status.CLEAN


def _error_text(argument: str | None) -> str | None:
    """With no argument, a script that leaves its input open must still get the list of rules."""
    if argument == "-" or (argument is None and _is_input_waiting()):
        text = read_stdin().decode(errors="replace")
        return text if text.strip() or argument else None
    return argument if argument and re.search(r"[^\s,]\s+[^\s,]|Error|_", argument) else None


def _is_input_waiting() -> bool:
    try:
        mode = os.fstat(sys.stdin.fileno()).st_mode
        return stat.S_ISREG(mode) or (
            stat.S_ISFIFO(mode) and bool(select([sys.stdin], [], [], _WAIT)[0])
        )
    except (OSError, ValueError, AttributeError):  # closed, or Windows
        return False


def _coloured(line: str, style: Style) -> str:
    if line.startswith("    -"):
        return style(line, "removed")
    return style(line, "added" if line.startswith("    +") else None)
