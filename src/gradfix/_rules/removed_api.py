from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis import legacy
from gradfix._interp.values import Term
from gradfix._repairs import modernising
from gradfix._rewrite.edits import DropArgument, Edit, RenameKeyword
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule
from gradfix._source import reserved
from gradfix._source.span import Span

EXPLANATION = """
A spelling from PyTorch's first years no longer works.

A loss has had no dimension since version 0.4, so it cannot be indexed:

      loss.backward()
      optimizer.step()
    - total += loss.data[0]
    + total += loss.item()

For the same reason `FloatTensor([1])` no longer fits a scalar's `backward`. `retain_variables` is
now `retain_graph`, and `.cuda(async=True)` takes `non_blocking`. `torch.full` takes its type from
the number, and the binary criteria refuse whole numbers. `volatile=True` does nothing; it goes
once the code runs under `no_grad`. An `autograd.Function` that is used as an instance has to be
rewritten by hand.

Where the source does not show the size of the loss, this is a warning, and the fix is unsafe.
"""
WHY_IT_WORKS = "This is how today's PyTorch spells the same thing."


@rule("GF401", "removed-api", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for index in legacy.indexed_scalars(trace):
        message, raises = (
            "this indexes a tensor with no dimension",
            "IndexError: invalid index of a 0-dim tensor",
        )
        yield _crash(
            index, message, raises, "Read it without the index", modernising.as_item(index)
        )
    for index in legacy.indexed_losses(trace):
        edits = modernising.as_item(index)
        yield Report(
            at=span_of(index),
            severity="warning",
            message="this indexes a loss, which raises if it has no dimension, as most now do",
            candidates=[Candidate("Read it without the index", edits, Promise.NO_FAULT)],
            advice="Read it with `.item()`.",
            terms=[index],
        )
    for (call, *_), _ in legacy.with_keyword(trace, "retain_variables", "backward"):
        edit = RenameKeyword(span_of(call), "retain_variables", "retain_graph")
        raises = "TypeError: backward() got an unexpected keyword argument 'retain_variables'"
        yield _crash(call, "`retain_variables` is gone", raises, "Say `retain_graph`", (edit,))
    for made, _, is_only_seed in legacy.vector_seeds(trace):
        message = "this has one dimension, and seeds the backward pass of a loss with none"
        edits = modernising.as_scalar(made) if is_only_seed else ()
        yield _crash(
            made, message, "RuntimeError: Mismatch in shape", "Make the seed a scalar", edits
        )
    for made, _ in legacy.integer_labels(trace):
        message = "these labels are whole numbers, which a binary criterion refuses"
        raises, edits = (
            "RuntimeError: Found dtype Long but expected Float",
            modernising.as_float(made),
        )
        yield _crash(made, message, raises, "Make them floats", edits)
    for call in legacy.legacy_functions(trace):
        raises = "RuntimeError: Legacy autograd function with non-static forward method"
        remedy = "Make `forward` and `backward` static methods that take `ctx`, and call `apply`"
        yield _crash(call, "an `autograd.Function` is called as an instance", raises, remedy, ())
    for at in legacy.async_calls(trace):
        renaming = RenameKeyword(at, reserved.ASYNC, "non_blocking")
        yield Report(
            at=at,
            severity="error",
            message="`async` is a reserved word, so this file cannot be run",
            raises="SyntaxError: invalid syntax",
            candidates=[
                Candidate("Say `non_blocking`", (renaming,), Promise.NO_FAULT, is_same_run=True)
            ],
            advice="Say `non_blocking`.",
        )
    for runs, keyword in legacy.with_keyword(trace, "volatile", "Variable"):
        if getattr(keyword.value, "value", None) is True:
            yield _volatile(runs, Span.of(runs[0].frame.file.path, keyword.value))


def _crash(at: Term, message: str, raises: str, remedy: str, edits: tuple[Edit, ...]) -> Report:
    return Report(
        at=span_of(at),
        severity="error",
        message=message,
        raises=raises,
        candidates=[Candidate(remedy, edits, Promise.NO_FAULT)] if edits else [],
        advice=f"{remedy}.",
        terms=[at],
    )


def _volatile(runs: list[Term], flag: Span) -> Report:
    """While gradients are on, the flag is the only sign that they were meant to be off."""
    drop = Candidate(
        "Drop `volatile=True`", (DropArgument(span_of(runs[0]), flag),), Promise.SAME_GRADIENTS
    )
    return Report(
        at=flag,
        severity="warning",
        message="`volatile=True` no longer does anything",
        candidates=[] if any(run.mode for run in runs) else [drop],
        advice="Run what is computed from this under `torch.no_grad()`, and drop the flag.",
        terms=runs[:1],
    )
