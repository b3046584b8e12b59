"""`gradfix verify`."""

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
from gradfix._results import GradfixError, Result
from gradfix._runtime import STEPS, TIMEOUT
from gradfix._runtime.gate import check_limits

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
    against: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Judge your own changes since this git revision instead."),
    ] = None,
    output_format: Annotated[Format, typer.Option(help="How to print the report.")] = Format.TEXT,
) -> Status:
    """Run your program with and without the fixes, and compare.

    This RUNS YOUR PROGRAM, two or three times. The files that it changes through Python or torch
    are put back afterwards; its other side effects are not.

    For example: gradfix verify -- python train.py --epochs 1

    Exit status: 0 for identical or repaired, 1 for changed or broken, 2 for inconclusive.
    """
    from gradfix._runtime import report, verification

    command = context.meta.get(_COMMAND)
    if not command:
        raise GradfixError("give the command after `--`: gradfix verify -- python train.py")
    if "-" in (paths or ()):
        raise GradfixError("verify needs files: it cannot read standard input")
    check_limits(steps, timeout)
    request = Request(paths, select, ignore, unsafe_fixes, None, workers, verbose)
    result = request.run() if against is None else _by_hand(against, request)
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
            console.print([report.render_json(verdict)], is_exact=True)
    if against is None:
        errors.print([errors.style(coverage.tally(result))])
    return Status(verdict.exit_status)


def _by_hand(ref: str, request: Request) -> Result:
    from gradfix._source.history import changes_against

    if not ref or request.select or request.ignore or request.unsafe_fixes is not None:
        raise GradfixError("--against takes a revision, and no choice of rules or fixes")
    try:
        changes, others = changes_against(ref, [Path(path) for path in request.paths or ()])
    except GradfixError as error:
        raise GradfixError(f"--against: {error}") from error
    if not changes:
        raise GradfixError(f"--against: no script or notebook has been edited since {ref}")
    if others:
        console, listed = Console.err(), ", ".join(others[:5]) + ", ..." * (len(others) > 5)
        console.print([console.style(f"Both runs get these as they are now: {listed}")])
    return Result(changes=tuple(changes))
