"""`gradfix verify`."""

import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report import coverage
from gradfix._results import GradfixError
from gradfix._runtime import STEPS, TIMEOUT

_COMMAND = "gradfix.verify.command"


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"


class VerifyCommand(TyperCommand):
    """Splits at `--`, which the parser would drop."""

    # `Any`, since the context's class is click's or typer's own, depending on typer's version.
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "-- COMMAND..."]


def verify(
    context: typer.Context,
    paths: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATHS",
            help="Files and folders to fix. By default, the working directory.",
            show_default=False,
        ),
    ] = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    steps: Annotated[
        int, typer.Option(metavar="N", help="Stop each run after this many optimizer steps.")
    ] = STEPS,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Stop each run after this long.")
    ] = TIMEOUT,
    output_format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.TEXT,
) -> Status:
    """Run your program with and without the fixes, and compare.

    Unlike the other commands, this one RUNS YOUR PROGRAM, two or three times, with all its side
    effects: it may overwrite checkpoints and logs. Your source files are not changed.

    For example: gradfix verify -- python train.py --epochs 1

    Exit status: 0 for identical or repaired, 1 for changed or broken, 2 for inconclusive.
    """
    from gradfix._runtime import report, verification

    command = context.meta.get(_COMMAND)
    if not command:
        raise GradfixError("give the command after `--`: gradfix verify -- python train.py")
    if "-" in (paths or ()):
        raise GradfixError("verify needs files: it cannot read standard input")
    if steps < 1:
        raise GradfixError("--steps must be at least 1")
    if not 0 < timeout < math.inf:
        raise GradfixError("--timeout must be a number of seconds above 0")
    result = Request(paths, select, ignore, unsafe_fixes, None, workers, verbose).run()
    if any(skipped.failure for skipped in result.skipped):
        return Status.FAILED
    errors, console = Console.err(), Console.out()
    verdict = verification.verify(
        result,
        command,
        Path.cwd(),
        steps,
        timeout,
        on_progress=lambda message: errors.print([errors.style(message)]),
    )
    match output_format:
        case Format.TEXT:
            console.print(report.render_text(verdict, console.style))
        case Format.MARKDOWN:
            console.print(report.render_markdown(verdict))
        case Format.JSON:
            console.print([report.render_json(verdict)])
    errors.print([errors.style(coverage.tally(result))])
    return Status(verdict.exit_status)
