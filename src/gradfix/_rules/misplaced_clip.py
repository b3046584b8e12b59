from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.clips import Clip, idle_clips, scaled_clips
from gradfix._repairs import reordering
from gradfix._rewrite.edits import Edit
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
Gradients are clipped at a moment when that does not limit the step.

Before the backward pass there are none, and after the step it is too late:

    - nn.utils.clip_grad_norm_(model.parameters(), 1.0)
      loss.backward()
    + nn.utils.clip_grad_norm_(model.parameters(), 1.0)
      optimizer.step()

Under a `GradScaler` they are still multiplied by its scale until `unscale_`, so the clip shrinks
them to almost nothing. gradfix holds back if the call's result is used, or its limit is infinite,
since it then serves to measure. The fix is unsafe.
"""
WHY_IT_WORKS = "The step now gets the gradients as the clip has left them, at their true size."
_RISK = "the clip then takes effect as written, which changes the training"


@rule("GF307", "misplaced-clip", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for clip in idle_clips(trace):
        is_early = clip.term.time < clip.backward.term.time
        when = (
            "before the backward pass has made them" if is_early else "after the step has used them"
        )
        edits = reordering.moved(clip.term, "before", clip.step.term)
        yield _report(clip, when, "Clip between the backward pass and the step", edits)
    for clip in scaled_clips(trace):
        yield _report(
            clip, "while they are scaled", "Unscale them first", reordering.unscaled(clip)
        )


def _report(clip: Clip, when: str, remedy: str, edits: tuple[Edit, ...]) -> Report:
    return Report(
        at=span_of(clip.term),
        severity="error",
        message=f"this clips the gradients {when}",
        story=[
            (span_of(clip.backward.term), "this backward pass makes them"),
            (span_of(clip.step.term), "this step uses them"),
        ],
        candidates=[Candidate(remedy, edits, Promise.NO_FAULT, _RISK)] if edits else [],
        advice=f"{remedy}.",
        backwards=[clip.backward],
    )
