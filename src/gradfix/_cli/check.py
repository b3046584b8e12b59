"""`gradfix check`."""

import os
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from gradfix._cli.console import Console
from gradfix._cli.output import Output
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report import coverage
from gradfix._report.style import Style, counted
from gradfix._report.summary import render_check, render_concise
from gradfix._results import GradfixError, Result


class Format(StrEnum):
    TEXT = "text"
    CONCISE = "concise"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    GITLAB = "gitlab"


def check(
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
    destination.print(_rendered(result, output_format, request, destination.style))
    if output_format not in (Format.TEXT, Format.CONCISE) and coverage.unfollowed(result):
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
    findings = tuple(finding for finding in result.findings if is_changed(finding.path))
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
