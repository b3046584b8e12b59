"""Puts the commands together."""

from collections.abc import Callable
from functools import wraps
from typing import Annotated, ParamSpec

import typer

from gradfix._cli.apply import apply
from gradfix._cli.check import check
from gradfix._cli.console import Console
from gradfix._cli.diff import diff
from gradfix._cli.explain import explain
from gradfix._cli.pr import pr
from gradfix._cli.server import server
from gradfix._cli.status import Status, status_of
from gradfix._cli.verify import VerifyCommand, verify
from gradfix._version import __version__

COMMANDS: tuple[Callable[..., Status], ...] = (check, diff, apply, explain, pr, server)
_Arguments = ParamSpec("_Arguments")


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_root)
    for command in COMMANDS:
        app.command()(exiting(command))
    app.command(cls=VerifyCommand)(exiting(verify))
    return app


def exiting(command: Callable[_Arguments, Status]) -> Callable[_Arguments, None]:
    @wraps(command)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
        raise typer.Exit(int(status_of(lambda: command(*args, **kwargs))))

    return run


@exiting
def _print_version() -> Status:
    Console.out().print([f"gradfix {__version__}"])
    return Status.CLEAN


def _on_version(asked: bool) -> None:
    if asked:
        _print_version()


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_on_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Find autograd mistakes in PyTorch training code, and repair them.

    Exit status: 0 if there is nothing to do, 1 if there is, 2 for a wrong call or a failure.
    """
