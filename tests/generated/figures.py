"""Sums up a run."""

from collections import Counter
from collections.abc import Sequence

from generated.properties import PROPERTIES, Trial

RAISING = ("false-alarm", "missed")


def agreement(trials: Sequence[Trial]) -> tuple[int, int]:
    """Of the programs that run or raise either error: how many gradfix calls rightly, and all."""
    judged = [t for t in trials if t.outcome in ("runs", "freed", "stale")]
    wrong = {*RAISING, "internal-error"}
    return sum(wrong.isdisjoint(trial.violations) for trial in judged), len(judged)


def summary(trials: Sequence[Trial]) -> str:
    right, judged = agreement(trials)
    stranded = [trial.is_said_to_raise for trial in trials if trial.outcome == "no-grad"]
    lines = [
        f"programs: {len(trials)}",
        f"under PyTorch: {_listed(Counter(trial.outcome for trial in trials))}",
        f"programs by rule: {_listed(Counter(code for t in trials for code in t.codes))}",
        f"agreement on raising: {right} of {judged} ({right / max(judged, 1):.2%})",
        f"no-grad errors foretold, counted apart: {sum(stranded)} of {len(stranded)}",
        "",
    ]
    for name, meaning in PROPERTIES.items():
        failed = sum(name in trial.violations for trial in trials)
        tested = sum(name in trial.tested for trial in trials)
        lines.append(f"{name:15}{failed:6} of {tested:<6} {meaning}")
    return "\n".join(lines)


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))
