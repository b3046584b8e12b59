"""Runs a command that is given nothing but paths, as a pre-commit hook's is, without typer.

Loading typer, and pydantic with it, takes longer than checking a script.
"""

import os
from collections.abc import Callable, Sequence

from gradfix._cli.apply import apply
from gradfix._cli.check import check
from gradfix._cli.diff import preview
from gradfix._cli.request import Request
from gradfix._cli.status import Status, status_of

_COMMANDS: dict[str, Callable[[Request], Status]] = {
    "check": check,
    "diff": preview,
    "apply": apply,
}
_HOOK_FLAG = "--force-exclude"


def run_if_plain(arguments: Sequence[str]) -> Status | None:
    """None if the call needs the parser."""
    command = _COMMANDS.get(arguments[0]) if arguments else None
    paths = [argument for argument in arguments[1:] if argument != _HOOK_FLAG]
    # What names no file may be a pattern, which the parser expands on Windows.
    if command is None or any(path[:1] == "-" or not os.path.lexists(path) for path in paths):
        return None
    return status_of(lambda: command(Request(paths, force_exclude=_HOOK_FLAG in arguments)))
