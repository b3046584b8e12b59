"""`gradfix diff`."""

from collections.abc import Sequence
from enum import StrEnum

from gradfix._cli.console import Console
from gradfix._cli.output import Output
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.changes import render_changes
from gradfix._report.summary import render_repairs
from gradfix._results import FileChange
from gradfix._source.diffs import patch_root, unified_diff


class Format(StrEnum):
    PATCH = "patch"
    HTML = "html"
    MARKDOWN = "markdown"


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
