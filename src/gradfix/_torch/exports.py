"""The calls that read a tensor as a NumPy array, which PyTorch refuses if it has a graph."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._interp.values import Kind, Seq, Term, Value, dotted_name
from gradfix._torch.spellings import words

CONVERTING = words(
    "array asarray concatenate stack vstack hstack log log10 exp sqrt abs isnan isfinite "
    "percentile median"
)
# Given one tensor, these call its method of that name, which fails or works for other reasons.
CONVERTING_LISTS = words("sum mean std var min max average")
PLOTTING = words("plot scatter imshow")


def read_as_arrays(term: Term) -> Sequence[Value | None]:
    if term.kind is Kind.METHOD:
        return [term.receiver] if term.name == "numpy" and not term.kwargs else ()
    package, _, name = dotted_name(term.receiver).rpartition(".")
    if package == "numpy":
        is_list = isinstance(term.argument(0), Seq)
        return term.args[:1] if name in CONVERTING or (is_list and name in CONVERTING_LISTS) else ()
    if package == "matplotlib.pyplot" and name in PLOTTING:
        return term.args[: 1 if name == "imshow" else 2]
    return ()
