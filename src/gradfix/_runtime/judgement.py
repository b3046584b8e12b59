"""From the runs to a ruling."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from gradfix._report.style import counted
from gradfix._runtime.comparison import TOLERANCE, Gap, drift, first_difference, gaps
from gradfix._runtime.run import Ending, Failure, Run, Step
from gradfix._runtime.verdict import Doubt, Outcome, Ruling, Trial

_ABOVE_NOISE = 10
_VARYING = re.compile(r"0x[0-9a-f]+|\d+")
_UNSTABLE = "The original differs from itself between runs"


def judge(original: Run, fixed: Run, trials: Sequence[Trial], again: Callable[[], Run]) -> Ruling:
    """`again` repeats the original. It is called before a fix is blamed, or credited by chance."""
    for run in (original, fixed):
        if ruling := unrecorded(run):
            return ruling
    if fixed.failure:
        return _after_failure(original, fixed, fixed.failure, trials, again)
    if step := drift(fixed):
        also = " They do so in the original too." if drift(original) else ""
        summary = f"The replicas drift apart: the ranks' gradients differ at {_name(step)}.{also}"
        return Ruling(Outcome.BROKEN, summary, step=step)
    if _is_too_short(original, fixed):
        return _doubt(Doubt.TIMEOUT, "A run timed out too early to compare; raise --timeout.")
    if not original.failure and not original.backward_seconds:
        if original.ending is Ending.TIMEOUT:
            return _doubt(Doubt.NO_BACKWARD, "No backward pass was reached; raise --timeout.")
        if not fixed.backward_seconds:
            return _doubt(Doubt.NO_BACKWARD, "No backward pass was reached.")
    if not counted_marks(original, fixed):
        hint = " Try more --steps." if fixed.ending is Ending.STEPS else ""
        return _doubt(Doubt.NOT_EXECUTED, f"The run executed no fixed line.{hint}")
    if original.failure:
        return _after_crash(original, fixed, _is_predicted(original.failure, trials), again)
    return _after_both_ran(original, fixed, again)


def unrecorded(run: Run) -> Ruling | None:
    if run.trouble:
        return _doubt(Doubt.NOT_RECORDED, f"gradfix could not record the run: {run.trouble}")
    if run.is_probed:
        return None
    return _doubt(
        Doubt.NOT_RECORDED,
        "gradfix could not record the run: the command must start Python 3.8 or newer on this "
        "machine, keep PYTHONPATH, and use none of -E, -I and -S.",
    )


def counted_marks(original: Run, fixed: Run) -> set[int]:
    """Code that ran only after the last step compared was not put to the test."""
    compared = fixed.length
    if original.ending is Ending.TIMEOUT and not fixed.failure:
        compared = min(original.length, fixed.length)
    elif fixed.ending in (Ending.FINISHED, Ending.FAILED):
        return set(fixed.marks)
    return {mark for mark, steps_before in fixed.marks.items() if steps_before < compared}


def _after_failure(
    original: Run, fixed: Run, failure: Failure, trials: Sequence[Trial], again: Callable[[], Run]
) -> Ruling:
    if is_same_failure(original.failure, failure):
        if _is_predicted(failure, trials):
            return Ruling(Outcome.BROKEN, "The fixed program still fails with the same error.")
        return _doubt(Doubt.SAME_ERROR, "Both runs fail with the same error, which no fix mends.")
    if original.ending is Ending.TIMEOUT and fixed.length >= original.length:
        summary = "The fixed program fails, but the original timed out before that point."
        return _doubt(Doubt.TIMEOUT, summary)
    if ruling := _other_ending(original, again()):
        return ruling
    if original.failure:
        return Ruling(Outcome.BROKEN, "The fixed program fails too, with another error.")
    return Ruling(Outcome.BROKEN, "The original runs, but the fixed program fails.")


def _after_crash(original: Run, fixed: Run, is_predicted: bool, again: Callable[[], Run]) -> Ruling:
    if not fixed.backward_seconds:
        return _doubt(Doubt.NO_BACKWARD, "The fixed program reached no backward pass.")
    if _lead(original, fixed) < 0:
        return Ruling(Outcome.BROKEN, "The fixed program ends before the original's error.")
    if step := next((step for step in fixed.steps if not step.is_finite), None):
        summary = f"The fixed program runs, but a gradient is not finite at {_name(step)}."
        return Ruling(Outcome.BROKEN, summary, step=step)
    if step := _starved(original, fixed):
        summary = f"The fixed program runs, but the optimizer of {_name(step)} gets no gradient."
        return Ruling(Outcome.BROKEN, summary, step=step)
    if not is_predicted and (ruling := _other_ending(original, again())):
        return ruling
    made = counted(fixed.length, fixed.step_noun)
    summary = f"The original fails. The fixed program makes {made}, with finite gradients."
    return Ruling(Outcome.REPAIRED, summary)


def _after_both_ran(original: Run, fixed: Run, again: Callable[[], Run]) -> Ruling:
    found = gaps(original, fixed)
    if gap := first_difference(found):
        how = gap.cause or f"by about {_share(gap.size)}"
        summary = f"The gradients first differ at {_name(gap.step)}: {how}."
        changed = Ruling(Outcome.CHANGED, summary, step=gap.step)
        return _other_ending(original, again()) or _own_noise(original, again(), gap) or changed
    if not any(any(gap.step.gradients) for gap in found):
        return _doubt(Doubt.NO_BACKWARD, "No step got a gradient, so there is nothing to compare.")
    widest = max(gap.size for gap in found)
    how = f"to rounding (within {TOLERANCE:g})" if widest else "bit for bit"
    made = counted(min(original.length, fixed.length), fixed.step_noun)
    summary = f"The gradients agree {how} over {made}."
    if step := next((step for step in fixed.steps if not step.is_finite), None):
        summary += f" In both runs, one is not finite at {_name(step)}."
    return Ruling(Outcome.IDENTICAL, summary)


def _other_ending(original: Run, repeat: Run) -> Ruling | None:
    if is_same_failure(original.failure, repeat.failure):
        return None
    how = f"fails with {repeat.failure}" if repeat.failure else "does not fail."
    return _doubt(Doubt.UNSTABLE, f"{_UNSTABLE}: run again, it {how}")


def _own_noise(original: Run, repeat: Run, gap: Gap) -> Ruling | None:
    """Whether the original varies by itself, early and widely enough to explain the gap."""
    for own in gaps(original, repeat):
        if own.step.number <= gap.step.number and own.size * _ABOVE_NOISE >= min(gap.size, 1):
            summary = (
                f"{_UNSTABLE}, at {_name(own.step)}. "
                "Look for a seed from the clock, a resumed checkpoint or a nondeterministic kernel."
            )
            return Ruling(Outcome.INCONCLUSIVE, summary, Doubt.UNSTABLE, own.step)
    return None


def _is_too_short(original: Run, fixed: Run) -> bool:
    if original.ending is Ending.TIMEOUT:
        is_empty = not (original.steps and fixed.steps)
        return bool(original.backward_seconds) and (
            is_empty or original.step_noun != fixed.step_noun
        )
    if fixed.ending is not Ending.TIMEOUT:
        return False
    return not original.failure or _lead(original, fixed) <= 0


def _lead(original: Run, fixed: Run) -> int:
    """How much further the fixed run got. Before any step, a run counts backward calls."""
    if original.step_noun == fixed.step_noun or not original.steps:
        return fixed.length - original.length
    return 1 if fixed.steps and fixed.step_noun == "step" else -1


def _starved(original: Run, fixed: Run) -> Step | None:
    """The first step of an optimizer that never has a gradient, unless it was so before."""
    fed = {(step.process, step.instance) for step in fixed.steps if any(step.gradients)}
    idle = {(step.process, step.instance) for step in original.steps if not any(step.gradients)}
    excused = fed | idle
    return next(
        (s for s in fixed.steps if s.optimizer and (s.process, s.instance) not in excused), None
    )


def _is_predicted(failure: Failure, trials: Sequence[Trial]) -> bool:
    errors = (trial.finding.raises for trial in trials if trial.executed != "no")
    return any(error and str(failure).startswith(error) for error in errors)


def is_same_failure(one: Failure | None, other: Failure | None) -> bool:
    """Not by line, since fixes shift lines, nor by numbers, which may be times or addresses."""

    def essence(failure: Failure | None) -> object:
        if failure is None:
            return None
        place = failure.place and (failure.place.path, failure.place.function)
        return _VARYING.sub("", str(failure)), place

    return essence(one) == essence(other)


def _name(step: Step) -> str:
    details = [step.optimizer, step.place and f"{step.place.code} at {step.place}"]
    if step.process != "MainProcess":
        details.append(step.process)
    inside = ", ".join(detail for detail in details if detail)
    noun = "step" if step.optimizer else "hand-written update"
    return f"{noun} {step.number}" + (f" ({inside})" if inside else "")


def _share(size: float) -> str:
    return f"{size:.0%}" if size >= 0.01 else f"{size * 100:.1g}%"


def _doubt(doubt: Doubt, summary: str) -> Ruling:
    return Ruling(Outcome.INCONCLUSIVE, summary, doubt)
