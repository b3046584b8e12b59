"""`gradfix check`."""

from enum import StrEnum
from typing import Annotated

import typer

from gradfix._cli import parameters
from gradfix._cli.console import Console
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._report.summary import render_check


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def check(
    paths: parameters.Paths = None,
    select: parameters.Select = None,
    ignore: parameters.Ignore = None,
    unsafe_fixes: parameters.UnsafeFixes = None,
    stdin_filename: parameters.StdinFilename = None,
    workers: parameters.Workers = None,
    verbose: parameters.Verbose = False,
    output_format: Annotated[Format, typer.Option(help="How to print the findings.")] = Format.TEXT,
) -> Status:
    """Report the mistakes; write nothing."""
    result = Request(paths, select, ignore, unsafe_fixes, stdin_filename, workers, verbose).run()
    console = Console.out()
    match output_format:
        case Format.TEXT:
            console.print(render_check(result, console.style))
        case Format.JSON:
            from gradfix._report.as_json import render_json

            console.print([render_json(result)])
    return Status.of(result, found=bool(result.findings))
