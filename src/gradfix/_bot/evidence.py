"""Verifies a proposal on the operator's command, and words the verdict for the pull request."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from gradfix._bot.tokens import hide_tokens, without_tokens
from gradfix._report.markdown import literal
from gradfix._report.style import Style
from gradfix._results import FileChange, Result
from gradfix._runtime import report
from gradfix._runtime.gate import Gate
from gradfix._runtime.verdict import Verdict
from gradfix._runtime.verification import verify

_LINE_LENGTH = 400
REPORT_ROOM = 12_000  # bytes of the body
_MOST_BYTES = REPORT_ROOM - 3 * _LINE_LENGTH  # the rest is for the title and the fences


@dataclass(frozen=True)
class Evidence:
    passed: bool
    summary: str
    markdown: str
    claim: str  # what the report says, less the figures and messages that vary between runs


def gather(result: Result, clone: Path, gate: Gate) -> Evidence:
    """The command gets a copy, so git never works with the token where the command has been."""
    with tempfile.TemporaryDirectory(prefix="gradfix-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        copy = shutil.copytree(clone, scratch / clone.name, symlinks=True)
        environment = _environment(os.environ, copy, scratch / "gitconfig")
        moved = _moved(result, clone, copy)
        verdict = verify(moved, gate.command, copy, gate.steps, gate.timeout, environment)

    def public(line: str) -> str:
        return literal(hide_tokens(line, os.environ).replace(f"{copy}/", ""), _LINE_LENGTH)

    lines = [public(line) for line in report.render_text(verdict, Style())]
    sizes = accumulate(len(line.encode()) + 1 for line in lines)
    kept = [line for line, size in zip(lines, sizes, strict=True) if size <= _MOST_BYTES]
    if kept != lines:
        kept.append("(The rest is cut.)")
    return Evidence(
        passed=verdict.exit_status == 0,
        summary=public(" ".join(_summary(verdict))),
        markdown="\n".join(report.as_markdown(verdict.outcome, kept)),
        claim=_claim(verdict, gate),
    )


def _environment(outer: Mapping[str, str], folder: Path, git_config: Path) -> dict[str, str]:
    """git's variables may hold a login, or point at the operator's own repository."""
    kept = {
        name: value
        for name, value in without_tokens(outer).items()
        if not name.startswith("GIT_") and hide_tokens(value, outer) == value
    }
    return kept | {"PWD": str(folder), "GIT_CONFIG_GLOBAL": str(git_config)}


def _moved(result: Result, source: Path, target: Path) -> Result:
    def move(changes: tuple[FileChange, ...]) -> tuple[FileChange, ...]:
        return tuple(replace(c, location=target / c.location.relative_to(source)) for c in changes)

    findings = tuple(
        replace(f, fix=replace(f.fix, changes=move(f.fix.changes))) if f.fix else f
        for f in result.findings
    )
    return replace(result, findings=findings, changes=move(result.changes))


def _summary(verdict: Verdict) -> Iterator[str]:
    yield f"{verdict.outcome}: {verdict.ruling.summary}"
    run = verdict.fixed or verdict.original
    if run and run.failure:
        yield f"({run.failure})"


def _claim(verdict: Verdict, gate: Gate) -> str:
    tried = sorted((trial.finding.id, trial.executed) for trial in verdict.trials)
    return hide_tokens(ascii((str(verdict.outcome), gate.command, gate.steps, tried)), os.environ)
