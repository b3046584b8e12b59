"""`gradfix diff`."""

from collections.abc import Sequence

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.changes import render_changes
from gradfix._report.patch import patch_root, unified_diff
from gradfix._report.summary import render_repairs
from gradfix._results import FileChange


def diff(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
) -> Status:
    """Print the fixes as a patch; write nothing."""
    return preview(Request(paths, select, ignore, unsafe_fixes, stdin_filename, workers, verbose))


def preview(request: Request) -> Status:
    result = request.run()
    print_changes(result.changes)
    console = Console.err()
    console.print(render_repairs(result, console.style, dry_run=True))
    if not Console.out().is_terminal and (root := patch_root(result.changes)):
        console.print([console.style(f"The patch names its files from {root}: apply it there.")])
    return Status.of(result, found=bool(result.changes))


def print_changes(changes: Sequence[FileChange]) -> None:
    console = Console.out()
    if console.is_terminal:
        console.print(render_changes(changes, console.style))
    else:
        console.write(unified_diff(changes))
