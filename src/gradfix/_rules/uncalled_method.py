from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.mentions import Outcome, mentions
from gradfix._rewrite.edits import Suffix
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
A method of a tensor or an optimizer is named but not called.

`x.detach.cpu()` and `total += loss.item` raise. A bare `loss.backward` or `optimizer.zero_grad`
does nothing at all, and the program trains wrongly in silence:

    - optimizer.zero_grad
    + optimizer.zero_grad()

gradfix holds back when the method is called later or handed to other code, and when the object is
not known to be a tensor, module or optimizer. Calling `backward`, `step` or `zero_grad` changes a
running program's numbers, so that fix is unsafe.
"""
WHY_IT_WORKS = "Naming a method does nothing; calling it does."
_RAISES = "TypeError or AttributeError, about a 'builtin_function_or_method' object"
_CONSEQUENCES = {
    Outcome.RAISES: "so the method itself is used as a value",
    Outcome.SHOWS_METHOD: "so the method is shown in place of its value",
    Outcome.DOES_NOTHING: "so this line does nothing",
}


@rule("GF205", "uncalled-method", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for term, outcome in mentions(trace):
        is_silent = outcome is Outcome.DOES_NOTHING
        risk = f"`{term.name}` now runs, which changes the training" if is_silent else None
        edit = Suffix(span_of(term), "()")
        yield Report(
            at=span_of(term),
            severity="warning" if outcome is Outcome.SHOWS_METHOD else "error",
            message=f"`{term.name}` is not called, {_CONSEQUENCES[outcome]}",
            raises=_RAISES if outcome is Outcome.RAISES else None,
            candidates=[Candidate(f"Call `{term.name}`", (edit,), Promise.NO_FAULT, risk)],
            terms=[term],
            advice="Add the parentheses.",
        )
