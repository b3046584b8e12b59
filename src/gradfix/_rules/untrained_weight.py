from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import registration
from gradfix._diagnosis import statements as st
from gradfix._repairs import registering
from gradfix._rewrite.edits import Edit
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._source.span import Span

EXPLANATION = """
A weight gets gradients, and no optimizer holds it, so it keeps its random start.

`parameters()` leaves out layers in a plain list or dict, a plain tensor, and a `Parameter` that
has been moved with `.to(device)`. An optimizer also knows nothing of a head or a model that is
made after it:

    - optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
      model.head = nn.Linear(4, 2)
    + optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

gradfix holds back if the weight is frozen, if anything reads its gradient, if it is registered in
another way, and if a part of the program was not followed. The fix is unsafe: it changes the
training, and a newly registered weight adds keys to the module's checkpoints.
"""
WHY_IT_WORKS = "The optimizer now holds the weight, and updates it."
_RISK = "the weight is then trained and saved, which changes the training and the checkpoints"


@rule("GF305", "untrained-weight", Stage.MEND, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for field, backward in registration.in_plain_containers(trace):
        message = f"`parameters()` leaves out the layers in `{st.label_of(field)}`"
        edits = registering.as_module_container(field)
        remedy = "Keep them in a `ModuleList` or a `ModuleDict`"
        yield _report(st.span_at(field.by), message, remedy, edits, backward)
    for field, backward in registration.plain_tensors(trace):
        message = f"`parameters()` leaves out `{st.label_of(field)}`, which is a plain tensor"
        edits = registering.as_parameter(field)
        yield _report(st.span_at(field.by), message, "Make it a `Parameter`", edits, backward)
    for move, backward in registration.moved_parameters(trace):
        message = "on another device this is a plain tensor, which `parameters()` leaves out"
        remedy = "Move the tensor first, and then make it a `Parameter`"
        yield _report(span_of(move), message, remedy, registering.moved_first(move), backward)
    replaced = [(f.by, backward, o) for (f, backward), o in registration.replaced_parts(trace)]
    replaced += registration.replaced_items(trace)
    for statement, backward, optimizer in dict.fromkeys(replaced):
        message = "this part is made after the optimizer, which so never updates it"
        edits = registering.made_later(trace, optimizer, statement)
        yield _report(st.span_at(statement), message, "Make the optimizer later", edits, backward)
    for step, backward, weight in () if replaced else registration.other_networks(trace):
        assert step.optimizer is not None
        message = "this optimizer holds none of the weights that its loss reaches"
        edits = registering.made_later(trace, step.optimizer, weight.term.by)
        remedy = (
            "Make the optimizer later" if edits else "Give it the network that computes the loss"
        )
        yield _report(span_of(step.optimizer.term), message, remedy, edits, backward)
    for parameter, backward in registration.dropped_groups(trace):
        message = "no optimizer gets this group of parameters"
        yield _report(st.span_at(parameter.by), message, "Add it to the groups", (), backward)


def _report(
    at: Span, message: str, remedy: str, edits: tuple[Edit, ...], backward: Backward
) -> Report:
    return Report(
        at=at,
        severity="error",
        message=message,
        story=[(span_of(backward.term), "the gradients from here are never used")],
        candidates=[Candidate(remedy, edits, Promise.NO_FAULT, _RISK)] if edits else [],
        advice=f"{remedy}.",
        backwards=[backward],
    )
