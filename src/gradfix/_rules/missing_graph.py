from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import absent_gradients, modes
from gradfix._diagnosis.refusals import is_asked_first
from gradfix._diagnosis.stranded import stranded_in
from gradfix._interp.values import Term
from gradfix._repairs import enabling, reordering
from gradfix._rules import stories
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A backward pass needs a graph that was never recorded.

An attack or a saliency map is called from an evaluation under `no_grad`, or `autograd.grad` is
asked about an input that does not require gradients. Turn them on for just that part:

    - points = torch.rand(64, 4)
    + points = torch.rand(64, 4).requires_grad_()
      (slope,) = torch.autograd.grad(model(points).sum(), points, create_graph=True)

The same goes for a `.grad` that is read from such an input, and for a tensor that asks only after
the forward pass. An activation whose `.grad` is read gets `retain_grad()`.

A tensor that is made under `inference_mode` cannot be saved by a layer that trains; there the
mode becomes `no_grad`. A training loss that is cut off from its own step is cut-gradient's.
"""
WHY_IT_WORKS = "The part that goes backward is now recorded."
_NO_INPUT = "RuntimeError: One of the differentiated Tensors does not require grad"
_INFERENCE = "RuntimeError: Inference tensors cannot be saved for backward"


@rule("GF210", "missing-graph", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    seen: set[object] = set()
    for backward in trace.backwards:
        if backward.term.node in seen or not trace.is_plausible(backward.guard):
            continue
        steps = modes.unrecorded_steps(trace, backward)
        if (steps or backward.is_query) and is_asked_first(backward.term):
            continue
        if steps and not stranded_in(trace, backward) and trace.can_happen(backward.guard):
            seen.add(backward.term.node)
            yield _unrecorded(backward, steps)
        plain = [*modes.plain_inputs(trace, backward), *modes.unasked_weights(trace, backward)]
        for tensor in () if steps else plain:
            seen.add(backward.term.node)
            yield _plain_input(backward, tensor)
    yield from _never_filled(trace)
    for node, made, switch in modes.saved_inference_tensors(trace):
        edits = enabling.as_no_grad(switch)
        yield Report(
            at=switch.at,
            severity="error",
            message="a layer that trains must save a tensor that is made in inference mode",
            story=[(span_of(made), "this makes it"), (span_of(node.term), "this layer saves it")],
            raises=_INFERENCE,
            candidates=[Candidate("Use `no_grad`", edits, Promise.SAME_GRADIENTS)] if edits else [],
            advice="Use `torch.no_grad()` here, or clone the tensor outside.",
            terms=[node.term],
        )


def _never_filled(trace: Trace) -> Iterator[Report]:
    for read, tensor, nodes in absent_gradients.of_no_leaf(trace):
        if absent_gradients.is_meant_as_leaf(trace, tensor, nodes):
            continue
        edits = enabling.retaining(tensor, read) if nodes else enabling.asking_for_gradients(tensor)
        remedy = "Retain its gradient" if nodes else "Require gradients"
        adds_up = absent_gradients.feeds_several_passes(trace, tensor)
        risk = "its `.grad` then adds up several backward passes, unless it is cleared" * adds_up
        yield Report(
            at=span_of(tensor),
            severity="error",
            message=f"this tensor {'is no leaf' if nodes else 'does not require gradients'}, "
            "so it gets no `.grad`",
            story=[(span_of(read), "this reads it")],
            raises=stories.NONE_GRADIENT,
            candidates=[Candidate(remedy, edits, Promise.NO_FAULT, risk or None)] if edits else [],
            advice=f"Call `.{'retain_grad' if nodes else 'requires_grad_'}()` on it first.",
            terms=[tensor, read],
        )
    for request, use, backward in absent_gradients.asked_too_late(trace):
        edits = reordering.moved(request, "before", use) if not request.by.writes else ()
        remedy = "Ask before the forward pass"
        yield Report(
            at=span_of(request),
            severity="error",
            message="this asks for gradients only after the forward pass has used the tensor",
            story=[(span_of(use), "this use is not recorded")],
            raises=stories.UNUSED if backward.is_query else stories.NONE_GRADIENT,
            candidates=[Candidate(remedy, edits, Promise.NO_FAULT)] if edits else [],
            advice=f"{remedy}.",
            backwards=[backward],
        )


def _unrecorded(backward: Backward, steps: list[Term]) -> Report:
    switch = modes.switch_around(steps[-1])
    edits = enabling.enclosed([steps[0].by, steps[-1].by, backward.term.by], "enable_grad")
    can_enable = bool(edits) and switch is not None and switch.name == "no_grad"
    return Report(
        at=span_of(backward.term),
        severity="error",
        message="this loss was computed with gradients off, so it has no graph",
        story=[(switch.at, "this turns them off")] if switch else [],
        raises=stories.NO_GRAD,
        candidates=[Candidate("Turn gradients on", edits, Promise.NO_FAULT)] if can_enable else [],
        advice="Compute the loss under `torch.enable_grad()`, and outside `inference_mode`.",
        backwards=[backward],
    )


def _plain_input(query: Backward, tensor: Term) -> Report:
    edits = enabling.asking_for_gradients(tensor)
    return Report(
        at=span_of(tensor),
        severity="error",
        message="a gradient is asked for this tensor, which does not require one",
        story=[(span_of(query.term), "this asks for it")],
        raises=_NO_INPUT if query.is_query else stories.NO_GRAD,
        candidates=[Candidate("Require gradients", edits, Promise.NO_FAULT)] if edits else [],
        advice="Call `.requires_grad_()` on it before the forward pass.",
        backwards=[query],
        terms=[tensor],
    )
