"""`gradfix apply`."""

from typing import Annotated

import typer

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.diff import preview, print_changes
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.summary import render_repairs
from gradfix._results import Result


def apply(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing: the same as diff.")
    ] = False,
) -> Status:
    """Write the fixes, and print them as a patch.

    With - as the path, print the fixed source instead.
    """
    request = Request(paths, select, ignore, unsafe_fixes, stdin_filename, workers, verbose)
    if dry_run:
        return preview(request)
    result = request.run()
    unwritten: dict[str, str] = {}
    if request.reads_stdin:
        Console.out().write(result.changes[0].after if result.changes else request.stdin)
    else:
        unwritten = _write(result)
    console = Console.err()
    console.print(render_repairs(result, console.style, dry_run=False, unwritten=unwritten))
    if unwritten:
        return Status.FAILED
    return Status.of(result, found=not all(finding.included for finding in result.findings))


def _write(result: Result) -> dict[str, str]:
    """Write and print the changes; return the reason for each path that was left."""
    from gradfix._source.writing import tied_files, write_changes

    outcome = write_changes(result.changes, tied_files(result.findings))
    written = {change.path for change in outcome.written}
    print_changes([change for change in result.changes if change.path in written])
    return {change.path: reason for change, reason in outcome.left}
