"""`check`, `diff` and `apply` as typer sees them. Their work is done without typer."""

from typing import Annotated

import typer

from gradfix._cli import apply as applying
from gradfix._cli import check as checking
from gradfix._cli import parameters
from gradfix._cli.check import Format as CheckFormat
from gradfix._cli.diff import Format as DiffFormat
from gradfix._cli.diff import preview
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._runtime.gate import gates_of


def check(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    output_format: Annotated[
        CheckFormat, typer.Option(help="How to print the findings.")
    ] = CheckFormat.TEXT,
    output: parameters.OutputFile = None,
    changed_since: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Report only on files changed since this git revision."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 if a backward pass was not followed.")
    ] = False,
    run: parameters.Run = None,
    steps: parameters.Steps = None,
    timeout: parameters.Timeout = None,
) -> Status:
    """Report the mistakes; change no code."""
    observing, _ = gates_of(run, None, steps, timeout)
    request = Request(
        paths,
        select,
        ignore,
        unsafe_fixes,
        stdin_filename,
        workers,
        verbose,
        force_exclude,
        observing,
    )
    return checking.check(request, output_format, output, changed_since, strict=strict)


def diff(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    output_format: Annotated[
        DiffFormat, typer.Option(help="How to show the fixes.")
    ] = DiffFormat.PATCH,
    output: parameters.OutputFile = None,
    run: parameters.Run = None,
    steps: parameters.Steps = None,
    timeout: parameters.Timeout = None,
) -> Status:
    """Print the fixes as a patch; change no code."""
    observing, _ = gates_of(run, None, steps, timeout)
    request = Request(
        paths,
        select,
        ignore,
        unsafe_fixes,
        stdin_filename,
        workers,
        verbose,
        force_exclude,
        observing,
    )
    return preview(request, output_format, output)


def apply(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing: the same as diff.")
    ] = False,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Ask about each fix.")
    ] = False,
    patch: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Apply this saved patch instead of looking for fixes."),
    ] = None,
    verify: parameters.Verify = None,
    run: parameters.Run = None,
    steps: parameters.Steps = None,
    timeout: parameters.Timeout = None,
) -> Status:
    """Write the fixes, and print them as a patch.

    With - as the path, print the fixed source instead.
    """
    observing, gate = gates_of(run, verify, steps, timeout)
    request = Request(
        paths,
        select,
        ignore,
        unsafe_fixes,
        stdin_filename,
        workers,
        verbose,
        force_exclude,
        observing,
    )
    return applying.apply(request, gate, patch, dry_run=dry_run, interactive=interactive)
