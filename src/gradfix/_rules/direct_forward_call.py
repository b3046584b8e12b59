from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Damage
from gradfix._autograd.trace import Trace
from gradfix._diagnosis.direct_calls import ForwardCall, Hooked, direct_calls
from gradfix._rewrite.edits import CallModule
from gradfix._rules import stories
from gradfix._rules.model import Candidate, HoldBack, Promise, Report, Stage, rule

EXPLANATION = """
A module is run through `.forward`, which skips its hooks.

Only the call runs forward and backward hooks, sets up a lazy module and uses `module.compile()`.
The old `weight_norm`, `spectral_norm` and `prune` work by such hooks, and so do many profilers:

    - scores = model.forward(images)
    + scores = model(images)

gradfix holds back when the receiver may be a class, `super()`, an `autograd.Function` or no torch
module at all; when its class has a `__call__` of its own; and when the call can be reached from
that module's own forward pass or hooks. The fix is unsafe if a hook that gradfix can see would
change the numbers, or if only its use suggests that the receiver is a module.
"""
WHY_IT_WORKS = "Calling a module runs the same `forward`, together with its hooks."
_HOOK_RISK = "a hook that was skipped will now run, and may change the numbers"


@rule("GF105", "direct-forward-call", Stage.TIDY, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report | HoldBack]:
    for call in direct_calls(trace):
        if call.obstacle is not None:
            yield HoldBack(call.at, call.obstacle, is_veto=not call.is_given_unseen)
            continue
        raises = "KeyError" if call.hooked is Hooked.FILLS_DICT else None
        if call.hooked is Hooked.REBUILDS_WEIGHT and trace.backwards:
            raises = stories.ERRORS[Damage.FREED]
        yield Report(
            at=call.at,
            severity="warning" if call.hooked is Hooked.NO else "error",
            message=f"`{call.name}.forward(...)` skips the module's hooks",
            story=[(call.hook_at, "this hook is skipped")] if call.hook_at else (),
            raises=raises,
            terms=[call.term],
            candidates=list(_candidates(call, is_crash=raises is not None)),
        )


def _candidates(call: ForwardCall, *, is_crash: bool) -> Iterator[Candidate]:
    description, edits = f"Call `{call.name}` itself", (CallModule(call.call),)
    risk = None if call.is_proven else f"only its use suggests that `{call.name}` is a module"
    if call.hooked is Hooked.FILLS_DICT:
        yield Candidate(description, edits, Promise.NO_FAULT, risk)
    elif call.hooked is Hooked.NO or is_crash:
        is_same_run = call.is_same_run and not is_crash
        yield Candidate(description, edits, Promise.SAME_GRADIENTS, risk, is_same_run=is_same_run)
    yield Candidate(description, edits, Promise.NO_FAULT, _HOOK_RISK)
