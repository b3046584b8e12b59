"""`gradfix diff`."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Annotated

import typer

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.output import Output
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.changes import render_changes
from gradfix._report.summary import render_repairs
from gradfix._results import FileChange
from gradfix._runtime.gate import gates_of
from gradfix._source.diffs import patch_root, unified_diff


class Format(StrEnum):
    PATCH = "patch"
    HTML = "html"
    MARKDOWN = "markdown"


def diff(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    errors_only: parameters.ErrorsOnly = None,
    output_format: Annotated[Format, typer.Option(help="How to show the fixes.")] = Format.PATCH,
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
        errors_only,
    )
    return preview(request, output_format, output)


def preview(
    request: Request, output_format: Format = Format.PATCH, output: str | None = None
) -> Status:
    destination = Output(output)
    result = request.run()
    remarks = []
    match output_format:
        case Format.PATCH:
            print_changes(result.changes, destination)
            if not destination.is_terminal and (root := patch_root(result.changes)):
                remarks.append(f"The patch names its files from {root}: apply it there.")
        case Format.HTML:
            from gradfix._report.as_html import render_html

            destination.write_text(render_html(result) + "\n")
        case Format.MARKDOWN:
            from gradfix._report.markdown import render_markdown

            destination.write_text(render_markdown(result).rstrip("\n") + "\n")
    if destination.file:
        remarks.append(f"Saved to {destination.file}.")
    console = Console.err()
    console.print(render_repairs(result, console.style, dry_run=True))
    console.print(map(console.style, remarks))
    return Status.of(result, found=bool(result.changes))


def print_changes(changes: Sequence[FileChange], destination: Output | None = None) -> None:
    destination = destination or Output(None)
    if destination.is_terminal:
        destination.print(list(render_changes(changes, destination.style)))
    else:
        destination.write(unified_diff(changes))
