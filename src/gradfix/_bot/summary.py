"""Outcomes as text or JSON. No line of either can pass for an order to a CI runner."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from gradfix._bot.outcome import Action, Outcome
from gradfix._report import coverage
from gradfix._report.style import Style, counted, without_runner_commands

JSON_VERSION = 1

_WOULD = {Action.OPENED: "would open", Action.UPDATED: "would update", Action.CLOSED: "would close"}


def render_progress(outcome: Outcome, style: Style, *, dry_run: bool) -> Iterator[str]:
    if outcome.action is Action.FAILED:
        label = style("error:", "error")
    else:
        label = style(_verb(outcome.action, dry_run), "strong")
    text = ": ".join(filter(None, [outcome.repository, outcome.detail]))
    yield without_runner_commands(f"{label} {style(text)}")


def render_preview(outcome: Outcome, style: Style) -> Iterator[str]:
    if outcome.title and outcome.body:
        yield without_runner_commands(style(f"# {outcome.repository}: {outcome.title}", "strong"))
        yield ""
        yield from outcome.body.split("\n")  # made harmless already


def render_table(outcomes: Sequence[Outcome], style: Style, *, dry_run: bool) -> Iterator[str]:
    rows = [("repository", "outcome", "fixes", "left", "pull request")]
    rows += [
        (o.repository, _verb(o.action, dry_run), _number(o.fixes), _number(o.left), o.url or "")
        for o in outcomes
    ]
    widths = [max(map(style.width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            style(cell) + " " * (width - style.width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        yield without_runner_commands("  ".join(cells).rstrip())
    tally = Counter(_verb(outcome.action, dry_run) for outcome in outcomes)
    parts = ", ".join(f"{number} {verb}" for verb, number in tally.items())
    closing = f"{counted(len(outcomes), 'target')}{': ' if parts else ''}{parts}."
    if passes := sum(outcome.backward_passes or 0 for outcome in outcomes):
        closing += f" {coverage.share(sum(outcome.followed or 0 for outcome in outcomes), passes)}."
    yield style(closing, "strong")


def render_json(outcomes: Sequence[Outcome], *, dry_run: bool) -> str:
    report = {"version": JSON_VERSION, "dry_run": dry_run, "targets": list(map(asdict, outcomes))}
    return re.sub(r"#(?=#\w*\[)", r"\\u0023", json.dumps(report, indent=2))


def _verb(action: Action, dry_run: bool) -> str:
    return _WOULD.get(action, action.value) if dry_run else action.value


def _number(number: int | None) -> str:
    return "-" if number is None else str(number)
