"""`gradfix check`."""

import os
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.output import Output
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report import coverage
from gradfix._report.style import Style, counted
from gradfix._report.summary import render_check, render_concise
from gradfix._results import GradfixError, Result
from gradfix._runtime.gate import gates_of


class Format(StrEnum):
    TEXT = "text"
    CONCISE = "concise"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    GITLAB = "gitlab"


def check(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    force_exclude: parameters.ForceExclude = False,
    errors_only: parameters.ErrorsOnly = None,
    output_format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.TEXT,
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
        errors_only,
    )
    return _check(request, output_format, output, changed_since, strict=strict)


def _check(
    request: Request,
    output_format: Format = Format.TEXT,
    output: str | None = None,
    changed_since: str | None = None,
    *,
    strict: bool = False,
) -> Status:
    destination = Output(output)
    result = request.analyse() if changed_since is None else _recent(request, changed_since)
    # Workflow commands name the skipped files themselves, in a way that the runner cannot misread.
    request.remark(replace(result, skipped=()) if output_format is Format.GITHUB else result)
    is_plain = output_format in (Format.TEXT, Format.CONCISE)
    lines = _rendered(result, output_format, request, destination.style)
    destination.print(lines, is_exact=not is_plain)
    if not is_plain and coverage.unfollowed(result):
        console = Console.err()
        console.print([console.style(coverage.tally(result))])
    return Status.of(
        result, found=bool(result.findings or (strict and coverage.unfollowed(result)))
    )


def _recent(request: Request, ref: str) -> Result:
    """All is analysed as ever, so that a file's findings do not depend on what else changed."""
    from gradfix._source.history import changed_since

    if request.reads_stdin:
        raise GradfixError("--changed-since cannot be combined with `-`")
    if not ref:
        raise GradfixError("--changed-since names no revision")
    changed = changed_since(ref, map(Path, request.paths or ["."]))

    def is_changed(name: str) -> bool:
        path = Path(os.path.normpath(Path.cwd() / name))
        return not changed.isdisjoint((path, *path.parents))

    result = request.analyse()
    findings = tuple(
        finding
        for finding in result.findings
        if any(is_changed(place.path) for place in (finding.place, *finding.related))
        or any(is_changed(change.path) for change in (finding.fix.changes if finding.fix else ()))
    )
    if older := len(result.findings) - len(findings):
        console = Console.err()
        remark = f"Not shown: {counted(older, 'finding')} in files unchanged since {ref}."
        console.print([console.style(remark)])
    return replace(
        result,
        findings=findings,
        skipped=tuple(entry for entry in result.skipped if entry.failure or is_changed(entry.path)),
        coverage=tuple(entry for entry in result.coverage if is_changed(entry.path)),
        notes=tuple(note for note in result.notes if is_changed(note.place.path)),
    )


def _rendered(result: Result, output_format: Format, request: Request, style: Style) -> list[str]:
    match output_format:
        case Format.TEXT:
            return list(render_check(result, style))
        case Format.CONCISE:
            return list(render_concise(result, style))
        case Format.JSON:
            from gradfix._report.as_json import render_json

            return [render_json(result)]
        case Format.SARIF:
            from gradfix._report.as_sarif import render_sarif
            from gradfix._rules.catalog import RULES

            return [render_sarif(result, request.anchors(), RULES)]
        case Format.GITHUB:
            from gradfix._report.as_github import render_github

            return list(render_github(result, request.anchors()))
        case Format.GITLAB:
            from gradfix._report.as_gitlab import render_gitlab

            return [render_gitlab(result, request.anchors())]
