from __future__ import annotations

from collections.abc import Iterator

from gradfix._autograd.trace import Trace, span_of
from gradfix._diagnosis.sizes import is_per_sample
from gradfix._diagnosis.starts import seed_of, written_loss
from gradfix._rewrite.edits import Suffix
from gradfix._rules.model import Candidate, Promise, Report, Stage, rule

EXPLANATION = """
`backward()` is called on a loss that has one value for each sample.

Without an argument, it needs one number. gradfix takes the mean, as torch's criteria do:

      loss = nn.functional.mse_loss(model(images), ones, reduction="none")
    - loss.backward()
    + loss.mean().backward()

gradfix reports this only where the source shows that the batch has several rows, and that nothing
reduces them. It holds back if the call is given a gradient.
"""
WHY_IT_WORKS = "The backward pass now starts from one number."
_RAISES = "RuntimeError: grad can be implicitly created only for scalar outputs"


@rule("GF209", "non-scalar-backward", Stage.SPELL, EXPLANATION, WHY_IT_WORKS)
def check(trace: Trace) -> Iterator[Report]:
    for backward in trace.first_of_each(trace.backwards):
        written = written_loss(backward)
        if written is None or seed_of(backward) is not None or not backward.losses:
            continue
        is_vector = all(is_per_sample(trace, loss) for loss in backward.losses)
        if is_vector and trace.can_happen(backward.guard):
            edit = Suffix(written, ".mean()")
            yield Report(
                at=span_of(backward.term),
                severity="error",
                message="this loss has a value for each sample, and a backward pass needs one",
                raises=_RAISES,
                candidates=[Candidate("Take the mean", (edit,), Promise.SAME_STEPS)],
                advice="Reduce the loss with `.mean()` or `.sum()`.",
                backwards=[backward],
            )
