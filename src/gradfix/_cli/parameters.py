"""The arguments and options that several commands share."""

from typing import Annotated

import typer

from gradfix._runtime import OBSERVED_STEPS, STEPS, TIMEOUT

Paths = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="PATHS",
        help="Files and folders, or - for standard input. By default, the working directory.",
        show_default=False,
    ),
]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select", metavar="RULES", help="Only these rules: codes or names, with commas."
    ),
]
Ignore = Annotated[
    list[str] | None, typer.Option("--ignore", metavar="RULES", help="Not these rules.")
]
UnsafeFixes = Annotated[
    bool | None,
    typer.Option(
        "--unsafe-fixes/--no-unsafe-fixes",
        help="Include fixes that change a running program's numbers or rest on partial evidence.",
        show_default=False,
    ),
]
ErrorsOnly = Annotated[
    bool | None,
    typer.Option(
        "--errors-only/--no-errors-only",
        help="Leave out the warnings: what only wastes work or memory.",
        show_default=False,
    ),
]
StdinFilename = Annotated[
    str | None,
    typer.Option("--stdin-filename", metavar="NAME", help="The name of the file read from -."),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", metavar="N", help="How many processes to use at most."),
]
Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", help="Say where gradfix held back or ran out of budget."),
]
ForceExclude = Annotated[
    bool,
    typer.Option("--force-exclude", help="Heed the `exclude` setting even for paths named here."),
]
Run = Annotated[
    str | None,
    typer.Option(
        "--run",
        metavar="COMMAND",
        help="RUN this training command under observation, find faults from what it does, and "
        "confirm each fix by running it again.",
    ),
]
Verify = Annotated[
    str | None,
    typer.Option(
        "--verify",
        metavar="COMMAND",
        help="RUN this training command without and with the fixes, and go on only if the verdict "
        "is identical or repaired.",
    ),
]
Steps = Annotated[
    int | None,
    typer.Option(
        "--steps",
        metavar="N",
        help=f"Stop each run after N optimizer steps. By default, {OBSERVED_STEPS} with --run and "
        f"{STEPS} with --verify.",
    ),
]
Timeout = Annotated[
    float | None,
    typer.Option(
        "--timeout",
        metavar="SECONDS",
        help=f"Stop each run after this long. By default, {TIMEOUT:g}.",
    ),
]
OutputFile = Annotated[
    str | None,
    typer.Option("--output", "-o", metavar="FILE", help="Write to this file, not to the screen."),
]
