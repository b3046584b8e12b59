"""What a term is evidently, as far as the interpreter can tell before the replay."""

from __future__ import annotations

from gradfix._interp.values import (
    Kind,
    Term,
    dotted_name,
    terms_in,
)
from gradfix._torch import (
    terms,
)
from gradfix._torch.events import (
    Output,
)
from gradfix._torch.libraries import readers
from gradfix._torch.terms import layer_name


def is_plain_number(term: Term, depth: int) -> bool:
    if term.kind in (Kind.OPERATOR, Kind.UPDATE) and depth:
        inputs = (inner for value in (term.receiver, *term.args) for inner in terms_in(value))
        return all(is_plain_number(inner, depth - 1) for inner in inputs)
    is_number = term.kind is Kind.METHOD and term.name in ("item", "size")
    return is_number or readers.only_reads(dotted_name(term.receiver))


def is_tensor(term: Term, depth: int = 8) -> bool:
    if not depth:
        return False
    if term.kind in (Kind.OPERATOR, Kind.UPDATE):
        inputs = (term.receiver, *term.args) if term.name != "format" else ()
        return any(isinstance(value, Term) and is_tensor(value, depth - 1) for value in inputs)
    receiver = term.receiver
    if (
        term.kind is Kind.ITEM
        and isinstance(receiver, Term)
        and isinstance(receiver.receiver, Term)
    ):
        return bool(layer_name(receiver.receiver)) or is_tensor(receiver, depth - 1)
    if isinstance(term.event, Output):
        return isinstance(term.args[0], Term) and is_tensor(term.args[0], depth - 1)
    if not isinstance(receiver, Term) or term.kind not in (Kind.CALL, Kind.METHOD):
        return False
    if layer_name(receiver):
        return term.kind is Kind.CALL
    operation = terms.operation_of(term)
    if operation is None or term.name == "numpy" or terms.gives_tuple(term, operation):
        return False
    is_torch = dotted_name(receiver).startswith("torch.") or is_tensor(receiver, depth - 1)
    return is_torch and any(kind.startswith("tensor") for kind in operation.forms)
