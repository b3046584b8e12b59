from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.freezes import Flag, idle_flags, trained_despite
from gradfix._diagnosis.statements import span_at
from gradfix._rewrite.edits import AssignmentToCall, Edit, RenameAttribute
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._source.span import Span

EXPLANATION = """
An assignment is meant to freeze weights, and only makes an attribute.

A module has no `requires_grad` flag, and a parameter has no `require_grad`. Python lets either be
set, and the weights go on training:

    - model[0].requires_grad = False
    + model[0].requires_grad_(False)

Assignments that thaw the same weights are changed along with it. gradfix holds back if the program
reads that attribute, and if no step updates the weights meanwhile. The fix is unsafe.
"""
WHY_IT_WORKS = "The flag is now set on the parameters, where autograd reads it."
_RISK = "those weights then stay fixed, which changes the training"


@rule("GF306", "ineffective-freeze", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    flags = idle_flags(trace)
    for flag in flags:
        if (backward := trained_despite(trace, flag, flags)) is None:
            continue
        thaws = (f for f in flags if f.weights & flag.weights and getattr(f.value, "value", True))
        edits = tuple(dict.fromkeys(map(_edit, (flag, *thaws))))
        yield Report(
            at=span_at(flag.statement),
            severity="error",
            message=f"setting `{flag.target.attr}` on a "
            f"{'module' if flag.is_module else 'parameter'} freezes nothing",
            story=[(span_of(backward.term), "this backward pass still trains the weights")],
            candidates=[Candidate("Freeze the parameters", edits, Promise.NO_FAULT, _RISK)],
            advice="Call `requires_grad_(False)`.",
            backwards=[backward],
        )


def _edit(flag: Flag) -> Edit:
    if flag.is_module:
        return AssignmentToCall(span_at(flag.statement), "requires_grad_")
    return RenameAttribute(Span.of(flag.statement.frame.file.path, flag.target), "requires_grad")
