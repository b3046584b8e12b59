"""Finds clips that change no gradient which a step uses, or that see scaled ones."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Backward, GradientUse
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._diagnosis import updates
from gradfix._interp.values import Const, Kind, Term
from gradfix._torch import roles
from gradfix._torch.terms import operation_name


class Clip(NamedTuple):
    term: Term
    backward: Backward
    step: GradientUse


def _clips(trace: Trace) -> dict[ast.AST, list[GradientUse]]:
    found: dict[ast.AST, list[GradientUse]] = {}
    for use in trace.gradient_uses:
        is_clip = operation_name(use.term).startswith("clip_grad_") and not use.is_unseen
        if is_clip and "inf" not in ast.unparse(use.term.node).lower().replace("info", ""):
            found.setdefault(use.term.node, []).append(use)
    return found


def _update_around(trace: Trace, clip: GradientUse) -> Clip | None:
    """The one update of these weights in the clip's own trip and function."""
    held, frame = updates.held_by(trace, clip), clip.term.frame
    steps = [
        step
        for step in trace.gradient_uses
        if step.optimizer and step.term.frame is frame and step.term.trip is clip.term.trip
        if not held.isdisjoint(updates.held_by(trace, step))
        if trace.is_plausible(step.guard, clip.guard)
    ]
    if len({step.term.node for step in steps}) != 1:
        return None
    passes = [b for b in trace.backwards_for(steps[0]) if b.term.trip is clip.term.trip]
    passes = [b for b in passes if not held.isdisjoint(trace.trained_by(b))]
    return Clip(clip.term, passes[-1], steps[0]) if passes else None


def idle_clips(trace: Trace) -> Iterator[Clip]:
    """One whose result is kept may be there to measure."""
    for runs in _clips(trace).values() if updates.sees_everything(trace) else ():
        clip = next(filter(None, (_update_around(trace, run) for run in runs)), None)
        if clip is None or not isinstance(clip.term.by.node, ast.Expr):
            continue
        if clip.term.by.node.value is clip.term.node and not any(
            _has_effect(trace, r) for r in runs
        ):
            yield clip


def _has_effect(trace: Trace, clip: GradientUse) -> bool:
    for backward in trace.backwards:
        clipped = {
            a.weight for a in backward.arrivals if a.use is clip and trace.is_plausible(a.guard)
        }
        later = (a for a in backward.arrivals if a.use.updates and a.use.term.time > clip.term.time)
        if any(a.weight in clipped and trace.is_plausible(a.guard) for a in later):
            return True
    return False


def scaled_clips(trace: Trace) -> Iterator[Clip]:
    """The scaler's own step unscales them, but only afterwards."""
    for runs in _clips(trace).values():
        clip = next(filter(None, (_update_around(trace, run) for run in runs)), None)
        if (
            clip is None
            or clip.term.kind is not Kind.CALL
            or "scale" in ast.unparse(clip.term.node)
        ):
            continue
        start, scaler = clip.backward.term.time, clip.step.term.receiver
        if not start < clip.term.time < clip.step.term.time or not roles.is_scaler(scaler):
            continue
        flags = [made.kwargs.get("enabled") for made in roles.origins(scaler)]
        is_off = all(isinstance(flag, Const) and not flag.value for flag in flags)
        is_scaled = all(loss.name == "scale" for loss in clip.backward.losses)
        between = (u for u in trace.gradient_uses if start < u.term.time < clip.term.time)
        is_handled = any(use.term.name == "unscale_" or use.is_unseen for use in between)
        if is_scaled and not is_off and not is_handled and not _unscales(clip.term):
            yield clip


def _unscales(clip: Term) -> bool:
    return "unscale_" in ast.unparse(st.scope_node(clip.frame))
