"""A verdict as text, Markdown or JSON."""

from __future__ import annotations

import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from gradfix._report.style import Style, Tone, counted
from gradfix._runtime.run import Ending, Failure, Run, Step
from gradfix._runtime.verdict import Outcome, Saving, Trial, Verdict

_VERSION = 1
_TONES: dict[int, Tone] = {0: "good", 1: "error", 2: "warning"}
_HEADINGS = {"yes": "executed", "partly": "executed in part", "no": "not executed, so not tested"}
_ENDINGS = {
    Ending.FINISHED: "finished",
    Ending.STEPS: "was stopped",
    Ending.TIMEOUT: "timed out",
    Ending.FAILED: "failed",
}
_LISTED = 10
_SURROGATE = re.compile("[\ud800-\udfff]")


def render_text(verdict: Verdict, style: Style) -> Iterator[str]:
    label = style(f"{verdict.outcome}:", _TONES[verdict.exit_status])
    yield f"{label} {style(verdict.ruling.summary)}"
    if verdict.original:
        yield ""
        yield from map(style, _runs(verdict))
    for executed, heading in _HEADINGS.items():
        trials = [trial for trial in verdict.trials if trial.executed == executed]
        if trials:
            yield from ("", style(f"Fixes {heading}:", "strong"))
            yield from (f"  {style(_fix(trial))}" for trial in trials[:_LISTED])
        if len(trials) > _LISTED:
            yield f"  and {len(trials) - _LISTED} more"


def render_markdown(verdict: Verdict) -> Iterator[str]:
    return as_markdown(verdict.outcome, list(render_text(verdict, Style())))


def as_markdown(outcome: Outcome, lines: Sequence[str]) -> Iterator[str]:
    """All that may quote the user's program stands in a code block, where it cannot be markup."""
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    yield from (f"**`gradfix verify`: {outcome}**", "", f"{fence}text", *lines, fence)


def render_json(verdict: Verdict) -> str:
    report = {
        "version": _VERSION,
        "verdict": verdict.outcome,
        "reason": verdict.ruling.doubt,
        "summary": verdict.ruling.summary,
        "command": verdict.command,
        "step": verdict.ruling.step and _step_fields(verdict.ruling.step),
        "original": verdict.original and _run_fields(verdict.original),
        "fixed": verdict.fixed and _run_fields(verdict.fixed),
        "fixes": [_fix_fields(trial) for trial in verdict.trials],
        "savings": [asdict(saving) for saving in verdict.savings],
    }
    # Bytes that are not UTF-8 arrive as lone surrogates, which strict parsers reject.
    readable = _SURROGATE.sub("\ufffd", json.dumps(report, ensure_ascii=False))
    return json.dumps(json.loads(readable), indent=2)


def _runs(verdict: Verdict) -> Iterator[str]:
    yield f"command   {shlex.join(verdict.command)}"
    for name, run in (("original", verdict.original), ("fixed", verdict.fixed)):
        if run is None:
            continue
        yield f"{name:10}{ending_of(run)}"
        place = run.failure and run.failure.place
        if place and place.code:
            yield f"{'':12}{place.code}"
        if run.failure:
            yield f"{'':12}{first_sentence(str(run.failure))}"
    yield from (f"saved     {_saving(saving)}" for saving in verdict.savings)
    yield from files_put_back(run for run in (verdict.original, verdict.fixed) if run)


def ending_of(run: Run) -> str:
    after = f" after {counted(run.length, run.step_noun)}" if run.is_probed else ""
    place = run.failure and run.failure.place
    return f"{_ENDINGS[run.ending]}{after}" + (f", at {place}" if place else "")


def files_put_back(runs: Iterable[Run]) -> Iterator[str]:
    runs = list(runs)
    for label, paths in (
        ("put back", sorted({path for run in runs for path in run.restored})),
        ("removed", sorted({path for run in runs for path in run.removed if _is_near(path)})),
    ):
        outermost = [p for p in paths if label == "put back" or p.rpartition("/")[0] not in paths]
        more = f" and {len(outermost) - _LISTED} more" if len(outermost) > _LISTED else ""
        if outermost:
            yield f"{label:10}{', '.join(outermost[:_LISTED])}{more}"


def _is_near(path: str) -> bool:
    """Temporary files, which libraries make in numbers, are not worth a word."""
    return not path.startswith(os.path.realpath(tempfile.gettempdir()) + os.sep)


def first_sentence(error: str) -> str:
    """PyTorch follows its autograd errors with a paragraph of advice."""
    return re.split(r"(?<=\.) (?=Saved intermediate|Hint: )", error, maxsplit=1)[0]


def _saving(saving: Saving) -> str:
    share = f"{1 - saving.after / saving.before:.0%}"
    if saving.measure == "backward_seconds":
        return f"{share} of the time in backward: {saving.before:.2f} s to {saving.after:.2f} s"
    what = "GPU memory" if saving.measure == "gpu_memory" else "memory"
    return f"{share} of peak {what}: {saving.before / 2**20:.0f} to {saving.after / 2**20:.0f} MiB"


def _fix(trial: Trial) -> str:
    finding = trial.finding
    cell = "" if finding.place.cell is None else f"cell {finding.place.cell}:"
    return f"{finding.path}:{cell}{finding.line} {finding.code} {finding.rule}"


def _step_fields(step: Step) -> dict[str, object]:
    return {
        "number": step.number,
        "optimizer": step.optimizer,
        "process": step.process,
        "place": step.place and asdict(step.place),
    }


def _run_fields(run: Run) -> dict[str, object]:
    return {
        "ending": run.ending,
        "steps": run.length,
        "backward_calls": len(run.backward_seconds),
        "backward_seconds": sum(run.backward_seconds),
        "memory": run.memory,
        "gpu_memory": run.gpu_memory,
        "error": run.failure and _failure_fields(run.failure),
        "put_back": run.restored,
        "removed": list(filter(_is_near, run.removed)),
    }


def _failure_fields(failure: Failure) -> dict[str, object]:
    place = failure.place and asdict(failure.place)
    return {"kind": failure.kind, "message": failure.message, "place": place}


def _fix_fields(trial: Trial) -> dict[str, object]:
    finding = trial.finding
    return {
        "id": finding.id,
        "code": finding.code,
        "rule": finding.rule,
        "path": finding.path,
        "cell": finding.place.cell,
        "line": finding.line,
        "executed": trial.executed != "no",
        "fully_executed": trial.executed == "yes",
    }
