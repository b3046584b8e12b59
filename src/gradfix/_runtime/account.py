"""Says what `--run` has run, and how that went."""

from __future__ import annotations

from collections.abc import Iterator

from gradfix._report.style import Style, counted
from gradfix._runtime.faults import is_autograd_error
from gradfix._runtime.repair import Repair
from gradfix._runtime.report import ending_of, files_put_back
from gradfix._runtime.run import Ending, Run

_LINES_OF_OUTPUT = 12
_STILL = "These findings come from reading alone."


def render_account(repair: Repair, style: Style) -> Iterator[str]:
    if repair.refusal:
        yield f"{style('warning:', 'warning')} {style(repair.refusal.rstrip('.'))}. {_STILL}"
    if not repair.runs:
        return
    first = repair.runs[0]
    if not repair.refusal:
        total = len(repair.result.coverage)
        passes = f"; it made {repair.passes_made} of the {total} backward passes" * (total > 1)
        yield style(f"{'observed':10}{ending_of(first)}{passes}")
    yield from map(style, _trouble(first, has_shown_nothing=bool(repair.refusal)))
    if repair.fixed and repair.ruling:
        yield style(f"{'fixed':10}{ending_of(repair.fixed)}")
        if not repair.fixed.failure:
            yield style(f"{repair.ruling.outcome:9} {repair.ruling.summary}")
        elif repair.fixed.failure != first.failure:
            yield from map(style, _trouble(repair.fixed, has_shown_nothing=False))
    yield from map(style, files_put_back(repair.runs))
    yield ""


def trouble_of(repair: Repair) -> str | None:
    """In one line: why the run has shown less than it should."""
    if repair.refusal:
        return repair.refusal
    first = repair.runs[0]
    if first.failure and not is_autograd_error(first.failure):
        return f"the command failed with no autograd error: {first.failure}"
    return "the command timed out" if first.ending is Ending.TIMEOUT else None


def _trouble(run: Run, *, has_shown_nothing: bool) -> Iterator[str]:
    if run.failure and not is_autograd_error(run.failure):
        yield f"That is no autograd error: {run.failure}"
    elif run.ending is Ending.TIMEOUT:
        yield "What comes later was not observed; `--timeout` allows more time."
    elif not has_shown_nothing:
        return
    if lines := run.output.strip().splitlines()[-_LINES_OF_OUTPUT:]:
        yield f"The last {counted(len(lines), 'line')} of its output:"
        yield from (f"  | {line}" for line in lines)
