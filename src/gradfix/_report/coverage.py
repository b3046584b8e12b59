"""How much of the training code was followed, in words."""

from __future__ import annotations

from collections.abc import Iterator

from gradfix._report.style import Style
from gradfix._results import Coverage, Result


def unfollowed(result: Result) -> list[Coverage]:
    return [entry for entry in result.coverage if entry.status != "followed"]


def share(followed: int, total: int) -> str:
    return f"Followed {followed} of {total} backward pass{'es' * (total > 1)}"


def tally(result: Result, *, with_hint: bool = True) -> str:
    total, missed = len(result.coverage), len(unfollowed(result))
    if not total:
        return "No backward pass is in sight."
    text = share(total - missed, total)
    return f"{text}; `--verbose` says why not." if missed and with_hint else f"{text}."


def where(entry: Coverage) -> str:
    return f"{entry.path}:{'' if entry.cell is None else f'cell {entry.cell}:'}{entry.line}"


def render_reasons(result: Result, style: Style) -> Iterator[str]:
    for entry in unfollowed(result):
        yield f"{style(entry.status, 'warning')} {style(f'{where(entry)}: {entry.reason}')}"
