"""Tells the noise that is drawn for a forward pass from data and from fixed reference noise."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._interp.records import Binding, Execution, Loop
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._torch import operations
from gradfix._torch.guesses import by_name
from gradfix._torch.terms import operation_name


def drawn_for(trace: Trace, forward: Sequence[Execution], loop: Loop) -> list[Execution]:
    """The statements beside the loop that draw noise for these and for nothing else."""
    block, found = st.block_of(loop.by), list(forward)
    if not all(statement.node in block for statement in forward):
        return []
    for statement in found:
        for _, binding in statement.reads:
            maker = binding.by
            if maker in found or maker.node not in block or not isinstance(maker.node, ast.Assign):
                continue
            is_private = all(reader in found for b in maker.writes for _, reader in b.readers)
            if (
                is_private
                and not st.has_unseen_reader(trace, binding)
                and _is_noise(trace, binding, loop)
            ):
                found.append(maker)
    return found[len(forward) :]


def _is_draw(term: Term) -> bool:
    name = operation_name(term) if term.kind in (Kind.METHOD, Kind.CALL) else ""
    return (
        operations.normalised(name) in operations.RANDOM_DRAWS
        or "noise" in name
        or name == "sample"
    )


def _draws(trace: Trace, statement: Execution, depth: int = 3) -> bool:
    """Whether it draws random numbers, or only reshapes what a neighbour drew."""
    if any(map(_is_draw, st.terms_of(trace, statement))):
        return True
    sources = [
        b.by for _, b in statement.reads if b.by.outer is statement.outer and len(b.readers) == 1
    ]
    return depth > 0 and any(_draws(trace, source, depth - 1) for source in sources)


def _is_noise(trace: Trace, binding: Binding, loop: Loop) -> bool:
    maker = binding.by
    tensors = [trace.tensor(term) for term in terms_in(binding.value)]
    if any(t.weights or any(trace.is_plausible(g) for g, _ in t.sources) for t in tensors):
        return False  # a leaf that is optimised, or a part of the graph
    if by_name.is_kept_fixed(st.label_of(binding)) or not _draws(trace, maker):
        return False
    has_batches = isinstance(loop.node, ast.For) and any(
        isinstance(term, Term) for b in loop.by.writes for term in terms_in(b.value)
    )
    is_redrawn = maker.trip is not None
    return is_redrawn or has_batches
