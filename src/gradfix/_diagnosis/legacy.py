"""Finds spellings from before PyTorch 1.0 that no longer work."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from gradfix._autograd.graph import Backward
from gradfix._autograd.trace import Trace
from gradfix._diagnosis.sizes import is_scalar
from gradfix._diagnosis.starts import seed_of, written_loss
from gradfix._interp import syntax
from gradfix._interp.values import (
    Const,
    Instance,
    Kind,
    Term,
    Value,
    dotted_name,
    terms_among,
    terms_in,
)
from gradfix._source import reserved
from gradfix._source.span import Span
from gradfix._torch import spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.terms import operation_name

_BINARY = spellings.words(
    "BCELoss BCEWithLogitsLoss binary_cross_entropy binary_cross_entropy_with_logits"
)
_SIZING = spellings.words(
    "zeros ones new_zeros Tensor FloatTensor tensor view reshape unsqueeze stack cat"
)
_WRAPS = spellings.words("Variable cuda to")


def _always(trace: Trace, kind: Kind) -> Iterator[list[Term]]:
    """The runs of each expression that the program may come to."""
    by_node: dict[ast.AST, list[Term]] = {}
    for term in trace.terms(kind):
        by_node.setdefault(term.node, []).append(term)
    return (
        runs
        for runs in by_node.values()
        if trace.is_plausible(runs[-1].guard) or trace.is_plausible(runs[0].guard)
    )


def indexed_scalars(trace: Trace) -> Iterator[Term]:
    for runs in _always(trace, Kind.ITEM):
        node = runs[0].node
        is_first = isinstance(node, ast.Subscript) and getattr(node.slice, "value", None) == 0
        if is_first and all(run.receiver and is_scalar(trace, run.receiver) for run in runs):
            yield runs[0]


def indexed_losses(trace: Trace) -> Iterator[Term]:
    """`loss.data[0]`, where nothing shows the loss's size."""
    sure = {index.node for index in indexed_scalars(trace)}
    losses = {loss for b in trace.backwards if seed_of(b) is None for loss in b.losses}
    seeded = {loss for b in trace.backwards for loss in b.losses} - losses
    for index, *_ in _always(trace, Kind.ITEM):
        match index.node:
            case ast.Subscript(ast.Attribute(written, "data"), ast.Constant(0)):
                whole = [d.receiver for d in terms_in(index.receiver) if d.receiver]
                is_loss = not losses.isdisjoint(terms_among(whole)) or _reads_as_loss(written)
                is_loss = is_loss and seeded.isdisjoint(terms_among(whole))
                if index.node not in sure and is_loss and not any(map(_is_given_size, whole)):
                    yield from [index] if trace.suppose(Belief.NO_DIMENSION, index) else ()


def _reads_as_loss(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Attribute(_, "sum" | "mean"), [], []):
            return True
        case ast.Call(callee):
            return by_name.is_loss(syntax.last_name(callee))
    return by_name.is_loss(syntax.last_name(node))


def _is_given_size(loss: Value, depth: int = 6) -> bool:
    """As a total that starts from `torch.zeros(1)`, or a loss that is left unreduced."""
    for term in terms_in(loss) if depth else ():
        maker = term.receiver.origin if isinstance(term.receiver, Term) else term
        if operation_name(term) in _SIZING or {"reduce", "reduction"} & {
            *term.kwargs,
            *maker.kwargs,
        }:
            return True
        if term.kind is Kind.METHOD and term.name in ("mean", "sum") and (term.args or term.kwargs):
            return True
        is_arithmetic = term.kind in (Kind.OPERATOR, Kind.UPDATE) or operation_name(term) in _WRAPS
        parts = terms_among((term.receiver, *term.args)) if is_arithmetic else ()
        if any(_is_given_size(part, depth - 1) for part in parts):
            return True
    return False


def with_keyword(
    trace: Trace, keyword: str, callee: str
) -> Iterator[tuple[list[Term], ast.keyword]]:
    for kind in (Kind.CALL, Kind.METHOD):
        for runs in _always(trace, kind):
            written = (k for k in getattr(runs[0].node, "keywords", ()) if k.arg == keyword)
            if (found := next(written, None)) and operation_name(runs[0]) == callee:
                yield runs, found


def async_calls(trace: Trace) -> Iterator[Span]:
    """Each keeps its whole file from being parsed, whether it runs or not."""
    for file in dict.fromkeys([trace.entry_file, *(frame.file for frame in trace.frames)]):
        nodes = syntax.walk(file.tree) if reserved.ASYNC in file.document.text else ()
        for call in (node for node in nodes if isinstance(node, ast.Call)):
            is_cuda = syntax.last_name(call.func) == "cuda"
            if is_cuda and any(keyword.arg == reserved.ASYNC for keyword in call.keywords):
                yield Span.of(file.path, call)


def vector_seeds(trace: Trace) -> Iterator[tuple[Term, list[Backward], bool]]:
    """A `FloatTensor([1])` that seeds a scalar's pass, and whether that is all that it is for."""
    passes: dict[Term, list[Backward]] = {}
    chains: dict[Term, set[Term]] = {}
    for backward in trace.backwards:
        chain = _chain(seed_of(backward)) if written_loss(backward) else []
        if chain:
            passes.setdefault(chain[-1], []).append(backward)
            chains.setdefault(chain[-1], set()).update(chain)
    for made, users in passes.items():
        failing = [b for b in users if all(is_scalar(trace, loss) for loss in b.losses)]
        if failing and trace.can_happen(failing[0].guard):
            own = chains[made] | {backward.term for backward in users}
            others = (t for t in trace.log if t not in own and t.name not in ("to", "cuda"))
            is_shared = any(
                not chains[made].isdisjoint(terms_among((t.receiver, *t.args))) for t in others
            )
            yield made, failing, len(failing) == len(users) and not is_shared


def _chain(seed: Value | None) -> list[Term]:
    """From a seed back to a tensor that is written as a list of one number."""
    chain = []
    while isinstance(seed, Term):
        chain.append(seed)
        match seed.node:
            case ast.Call(_, [ast.List([ast.Constant() | ast.UnaryOp(_, ast.Constant())])], []):
                if dotted_name(seed.receiver) in (
                    "torch.FloatTensor",
                    "torch.Tensor",
                    "torch.tensor",
                ):
                    return chain
        given = [value for value in seed.args if not isinstance(value, Const)]
        is_scaling = seed.kind is Kind.OPERATOR and seed.name in ("mul", "neg") and len(given) == 1
        seed = given[0] if is_scaling else None
    return []


def integer_labels(trace: Trace) -> Iterator[tuple[Term, Term]]:
    """A `torch.full` with a whole number and no type, and the criterion that refuses it."""
    for call in trace.terms(Kind.CALL):
        made = call.argument(1, "target") if operation_name(call) in _BINARY else None
        if not isinstance(made, Term) or dotted_name(made.receiver) != "torch.full":
            continue
        is_whole = type(getattr(made.argument(1, "fill_value"), "value", None)) is int
        if (
            is_whole
            and not {"dtype", "out", "**"} & made.kwargs.keys()
            and trace.can_happen(call.guard)
        ):
            yield made, call


def legacy_functions(trace: Trace) -> Iterator[Term]:
    """An instance of an `autograd.Function` is called."""
    holders = (frame.call.argument(0) for frame in trace.frames if frame.call)
    shadows = {h.shadow for h in holders if isinstance(h, Instance) and _is_function(h)}
    for runs in _always(trace, Kind.METHOD):
        owner = runs[0].receiver
        if runs[0].name != "__call__" or not isinstance(owner, Term):
            continue
        if owner in shadows or _is_defined_as_function(owner):
            yield runs[0]


def _is_function(instance: Instance) -> bool:
    bases = map(spellings.canonical, instance.cls.outside_bases)
    return any(base.startswith("torch.autograd") and base.endswith(".Function") for base in bases)


def _is_defined_as_function(shadow: Term) -> bool:
    """For a class with no constructor of its own, in the file that uses it."""
    defined = syntax.definitions(shadow.frame.file.tree).get(shadow.name, ())
    bases = [ast.unparse(base) for node in defined for base in getattr(node, "bases", ())]
    has_autograd = "autograd" in shadow.frame.file.document.text
    return (
        shadow.kind is Kind.UNKNOWN
        and has_autograd
        and any(b.rpartition(".")[2] == "Function" for b in bases)
    )
