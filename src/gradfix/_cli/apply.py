"""`gradfix apply`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.diff import preview, print_changes
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.summary import render_repairs
from gradfix._results import GradfixError, Result
from gradfix._runtime.gate import Gate, gates_of


def apply(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    errors_only: parameters.ErrorsOnly = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Write nothing: the same as diff.")
    ] = False,
    interactive: Annotated[
        bool, typer.Option("--interactive", "-i", help="Ask about each fix.")
    ] = False,
    ids: Annotated[
        list[str] | None,
        typer.Option(
            "--id", metavar="ID", help="Make only this finding's fix, and those it needs."
        ),
    ] = None,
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
        errors_only,
    )
    if ids and interactive:
        raise GradfixError("--id cannot be combined with --interactive")
    request = replace(request, only=frozenset(ids or ()))
    return _apply(request, gate, patch, dry_run=dry_run, interactive=interactive)


def _apply(
    request: Request,
    gate: Gate | None = None,
    patch: str | None = None,
    *,
    dry_run: bool = False,
    interactive: bool = False,
) -> Status:
    if gate and dry_run:
        raise GradfixError("--verify cannot be combined with --dry-run: use `gradfix verify`")
    if gate and (patch is not None or request.reads_stdin):
        raise GradfixError("--verify cannot be combined with --patch or `-`")
    if patch is not None:
        from gradfix._cli.apply_patch import apply_patch

        if interactive or request.has_choices:
            raise GradfixError("--patch applies the whole patch: it takes no paths or choices")
        return apply_patch(patch, dry_run=dry_run)
    if interactive and (dry_run or request.reads_stdin):
        raise GradfixError("--interactive cannot be combined with --dry-run or `-`")
    if dry_run:
        return preview(request)
    result = request.run()
    declined: frozenset[str] = frozenset()
    if interactive:
        from gradfix._cli.interactive import Review

        review = Review(result, request.analyse)
        result, declined = review.settle(), review.declined
    if gate and result.changes and (status := _verify(result, gate)) is not Status.CLEAN:
        Console.err().print(["", Console.err().style("No fix was written.", "strong")])
        return status
    unwritten: dict[str, str] = {}
    if request.reads_stdin:
        Console.out().write(result.changes[0].after if result.changes else request.stdin)
    else:
        unwritten = _write(result, show=not (interactive and Console.out().is_terminal))
    console = Console.err()
    console.print(
        render_repairs(result, console.style, dry_run=False, unwritten=unwritten, declined=declined)
    )
    if unwritten:
        return Status.FAILED
    is_left = not request.only and not all(finding.included for finding in result.findings)
    return Status.of(result, found=is_left)


def _verify(result: Result, gate: Gate) -> Status:
    """The status that `gradfix verify` would give. Standard output is kept for the patch."""
    from gradfix._runtime import report, verification

    if any(skipped.failure for skipped in result.skipped):
        return Status.FAILED
    console = Console.err()
    verdict = verification.verify(
        result,
        gate.command,
        Path.cwd(),
        gate.steps,
        gate.timeout,
        on_progress=lambda message: console.print([console.style(message)]),
    )
    console.print(report.render_text(verdict, console.style))
    if verdict.exit_status == 0:
        console.print([""])
    return Status(verdict.exit_status)


def _write(result: Result, *, show: bool) -> dict[str, str]:
    """Write and print the changes; return the reason for each path that was left."""
    from gradfix._source.writing import tied_files, write_changes

    outcome = write_changes(result.changes, tied_files(result.findings))
    written = {change.path for change in outcome.written}
    if show:
        print_changes([change for change in result.changes if change.path in written])
    return {change.path: reason for change, reason in outcome.left}
