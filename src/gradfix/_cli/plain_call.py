"""Runs a command that is given nothing but paths, as a pre-commit hook's is, without the parser.

To convert arguments typer loads pydantic, which takes longer than checking a script.
"""

import os
import sys
from collections.abc import Sequence
from importlib import import_module

import typer

from gradfix._cli.status import exiting

_COMMANDS = ("check", "diff", "apply")
_HOOK_FLAG = "--force-exclude"


def run_if_plain(arguments: Sequence[str]) -> None:
    """Returns only if the call needs the parser."""
    if not arguments or arguments[0] not in _COMMANDS:
        return
    paths = [argument for argument in arguments[1:] if argument != _HOOK_FLAG]
    if any(path.startswith("-") or not os.path.lexists(path) for path in paths):
        return  # an option, or a pattern that the parser expands on Windows
    command = getattr(import_module(f"gradfix._cli.{arguments[0]}"), arguments[0])
    try:
        exiting(command)(paths, force_exclude=_HOOK_FLAG in arguments)
    except typer.Exit as ending:
        sys.exit(ending.exit_code)
