"""`gradfix explain`."""

from typing import Annotated

import typer

from gradfix._cli.console import Console
from gradfix._cli.status import Status
from gradfix._report.style import Style
from gradfix._results import GradfixError


def explain(
    rule: Annotated[
        str | None, typer.Argument(metavar="RULE", help="A code or a name.", show_default=False)
    ] = None,
) -> Status:
    """Explain a rule, or list all rules."""
    from gradfix._engine.settings import resolve_rules
    from gradfix._rules.catalog import RULES

    console = Console.out()
    style = console.style
    if rule is None:
        width = max(len(entry.name) for entry in RULES)
        console.print(
            f"{style(entry.code, 'strong')}  {entry.name:{width}}  {entry.summary}"
            for entry in RULES
        )
        return Status.CLEAN
    codes = resolve_rules([rule], {entry.code: entry.name for entry in RULES})
    if not codes:
        raise GradfixError("the rule's name is empty")
    lines = []
    for entry in RULES:
        if entry.code in codes:
            lines += ["", style(f"{entry.code} {entry.name}", "strong"), ""]
            if not entry.explanation.startswith(entry.summary):
                lines += [entry.summary, ""]
            lines += [_coloured(line, style) for line in entry.explanation.strip().split("\n")]
    console.print(lines[1:])
    return Status.CLEAN


def _coloured(line: str, style: Style) -> str:
    if line.startswith("    -"):
        return style(line, "removed")
    return style(line, "added" if line.startswith("    +") else None)
