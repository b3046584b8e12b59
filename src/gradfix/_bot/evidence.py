"""Runs the operator's command on a proposal, and words the verdict for the pull request."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

from gradfix._bot.tokens import hide_tokens, without_tokens
from gradfix._engine.options import Options
from gradfix._report.markdown import literal
from gradfix._report.style import Style
from gradfix._results import FileChange, Result
from gradfix._runtime import report
from gradfix._runtime.account import trouble_of
from gradfix._runtime.gate import Gate
from gradfix._runtime.launch import Program
from gradfix._runtime.repair import Repairer
from gradfix._runtime.verdict import Verdict
from gradfix._runtime.verification import compare

_LINE_LENGTH = 400
_SHORTEST_SECRET = 6
REPORT_ROOM = 12_000  # bytes of the body
_MOST_BYTES = REPORT_ROOM - 3 * _LINE_LENGTH  # the rest is for the title and the fences


@dataclass(frozen=True)
class Evidence:
    passed: bool
    summary: str
    markdown: str
    claim: str  # what the report says, less the figures and messages that vary between runs


@contextmanager
def _program(clone: Path, gate: Gate) -> Iterator[Program]:
    """The command gets a copy, so git never works with the token where the command has been."""
    with tempfile.TemporaryDirectory(prefix="gradfix-", ignore_cleanup_errors=True) as name:
        scratch = Path(name).resolve()
        copy = shutil.copytree(clone, scratch / clone.name, symlinks=True)
        environment = _environment(os.environ, copy, scratch / "gitconfig")
        yield Program(gate.command, copy, gate.steps, gate.timeout, environment)


def observe(
    analyse: Callable[[Options], Result], options: Options, clone: Path, gate: Gate
) -> tuple[Result, str | None]:
    """With what went wrong in the run, if something did."""
    with _program(clone, gate) as program:
        repairer = Repairer(program, analyse, lambda stage: None)
        repair = repairer.repair(replace(options, directory=program.directory))
    trouble = trouble_of(repair)
    remark = trouble and _public(f"--run: {trouble}", program)
    return _moved(repair.result, program.directory, clone), remark


def _public(line: str, program: Program) -> str:
    """A command's arguments may hold secrets, and a program may echo them."""
    line = hide_tokens(line, os.environ).replace(f"{program.directory}/", "")
    words = (word for argument in program.command[1:] for word in re.split(r"[\s=]", argument))
    for word in sorted(words, key=len, reverse=True):
        if len(word) >= _SHORTEST_SECRET and not word.endswith((".py", ".ipynb")):
            line = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", "...", line)
    return literal(line, _LINE_LENGTH)


def gather(result: Result, clone: Path, gate: Gate) -> Evidence:
    with _program(clone, gate) as program:
        verdict = compare(_moved(result, clone, program.directory), program, lambda stage: None)
    name, *arguments = gate.command
    verdict = replace(verdict, command=(Path(name).name, *(["..."] if arguments else [])))

    def public(line: str) -> str:
        return _public(line, program)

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
    return hide_tokens(
        ascii((str(verdict.outcome), verdict.command, gate.steps, tried)), os.environ
    )
