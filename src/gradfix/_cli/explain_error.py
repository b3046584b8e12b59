"""`gradfix explain`, given an error or a traceback."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from gradfix._cli.console import Console
from gradfix._cli.request import Request
from gradfix._cli.status import Status
from gradfix._engine.findings import display_path
from gradfix._report.story import render_finding
from gradfix._report.style import Style
from gradfix._results import GradfixError, Place
from gradfix._rules.errors import causes_of, findings_for
from gradfix._rules.model import Rule
from gradfix._source import tracebacks


def explain_error(text: str) -> Status:
    causes = causes_of(tracebacks.plain(text))
    if not causes:
        raise GradfixError("that is no autograd error that gradfix knows, and no rule's name")
    directory = Path.cwd().resolve()
    lines = [
        (display_path(path, directory), line)
        for path, line in tracebacks.places_in(text, directory)
    ]

    def is_named(place: Place) -> bool:
        return any(place.path == path and place.line <= n <= place.end_line for path, n in lines)

    found = findings_for(Request(None).analyse().findings, causes, is_named) if lines else []
    console = Console.out()
    for finding in found:
        console.print([*render_finding(finding, console.style), ""])
    if not found:
        script = lines[0][0] if lines else "train.py"
        console.print(_usual_causes(causes, script, console.style, was_read=bool(lines)))
    return Status.FOUND if found else Status.CLEAN


def _usual_causes(
    causes: Sequence[Rule], script: str, style: Style, *, was_read: bool
) -> Iterator[str]:
    lead = "Reading the code finds no cause at those places. " if was_read else ""
    yield f"{lead}These faults raise that error:"
    yield ""
    yield from (f"  {style(rule.code, 'strong')}  {rule.name}: {rule.summary}" for rule in causes)
    yield ""
    yield "A run can show which it is, and where. With your own training command:"
    yield ""
    yield style(f"  gradfix check --run {shlex.quote(shlex.join(['python', script]))}")
