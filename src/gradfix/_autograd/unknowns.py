"""Which guesses and unknowns bear on a backward pass, and how to put them into words."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gradfix._autograd.graph import Backward, Node, Weight
from gradfix._autograd.trace import Trace
from gradfix._interp import syntax
from gradfix._interp.records import Gap
from gradfix._interp.values import Kind, Term, dotted_name, terms_among
from gradfix._source.project import SourceFile
from gradfix._source.span import Span
from gradfix._torch import roles, spellings
from gradfix._torch.events import DirectCall, Output, Supposed
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import SHAPE_THE_RUN, Belief, Guess
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of

_LONGEST_SUBJECT = 60
_EVERYWHERE = (Belief.CALL_ORDER, Belief.LEAVES_GRADIENTS, Belief.LEAVES_PROGRAM, *SHAPE_THE_RUN)
_FOR_CALLERS = (Belief.CALL_ORDER, Belief.AS_DECLARED)
_ON_OPTIMIZERS = (Belief.HOLDS, Belief.HOLDS_GIVEN, Belief.PLAIN_STEP)
# Names that a notebook's kernel or Python itself provides.
_PROVIDED = frozenset({"display", "get_ipython", "In", "Out"})


class _Touched(NamedTuple):
    guesses: Sequence[Guess]
    term: Term
    tensors: set[Term]
    nodes: set[Node]
    weights: set[Weight]


def _inputs(term: Term) -> list[Term]:
    if isinstance(term.event, Output):
        return terms_among([term.receiver])
    own = () if term.kind is Kind.CALL else (term.receiver,)
    return terms_among((*own, *term.args, *term.kwargs.values()))


def _touched(trace: Trace, count: int) -> list[_Touched]:
    """`count` is of the terms that rely on a guess: it grows as the rules ask."""
    found, computed = [], {node.term for node in trace.reached}
    for term, guesses in trace.guesses.relied_on.items():
        is_call = term.kind in (Kind.CALL, Kind.METHOD, Kind.SKIPPED, Kind.SET_ATTRIBUTE)
        given = _inputs(term) if is_call else []
        nodes = {node for inner in given for node in trace.nodes_in(inner)}
        if nodes and term not in computed:  # it may go backward through all that lies behind
            nodes = set(trace.behind_nodes(nodes))
        tensors = {inner for inner in given if trace.tensor(inner).is_tensor}
        has_weights = (is_call or term.kind is Kind.EVENT) and any(
            guess.belief not in (Belief.NO_GRAPH, Belief.NETWORK) for guess in guesses
        )
        weights = trace.weights_given_to(term) if has_weights else set()
        found.append(_Touched(guesses, term, tensors, nodes, weights))
    return found


def _feeding(trace: Trace, starts: Iterable[Term]) -> set[Term]:
    """These terms, and those from which a graph could come into them."""
    found, waiting = set[Term](), list(starts)
    while waiting:
        term = waiting.pop()
        if term not in found:
            found.add(term)
            waiting.append(term.origin)
            is_cut = not term.mode or effect_of(term) not in (None, Effect.COMPUTES)
            is_cut |= term in trace.roles.models and trace.tensor(term).is_inert
            if dotted_name(term.receiver).endswith(".DataLoader"):
                waiting += _tensors_in_data_set(trace, term)
            elif not is_cut and term.origin not in trace.roles.networks:
                waiting += _inputs(term)
    return found


def _tensors_in_data_set(trace: Trace, loader: Term) -> Iterator[Term]:
    """A batch has no graph, unless one goes into its data set with one of these."""
    waiting, seen = terms_among([loader.argument(0, "dataset")]), set[Term]()
    while waiting:
        if (term := waiting.pop()) not in seen:
            seen.add(term)
            is_tensors = dotted_name(term.receiver).endswith(".TensorDataset")
            if is_tensors or trace.tensor(term).is_tensor or term.kind in (Kind.FREE, Kind.FOREIGN):
                yield term
            else:
                waiting += _inputs(term)


def guesses_behind(
    trace: Trace, backwards: Sequence[Backward], more: Sequence[Term] = ()
) -> list[Guess]:
    """Those on what goes into these passes, on what gets their graph, and on their updates."""
    if not trace.guesses.made:
        return []
    nodes = {node for backward in backwards for node in backward.reach}
    weights = {weight for node in nodes for _, weight in (*node.layers, *node.weights)}
    uses = {use for b in backwards for use in (*b.meant_for, *(a.use for a in b.arrivals))}
    losses = (loss for backward in backwards for loss in backward.losses)
    involved = _feeding(trace, [*more, *losses, *(node.term for node in nodes)])
    involved.update(backward.term for backward in backwards)
    involved.update(use.term for use in uses)
    involved.update(use.optimizer.term for use in uses if use.optimizer)
    found: dict[Guess, None] = {}
    for touched in trace.once(_touched, sum(map(len, trace.guesses.relied_on.values()))):
        is_near = touched.term in involved or not (
            nodes.isdisjoint(touched.nodes) and involved.isdisjoint(touched.tensors)
        )
        is_on_weights = not weights.isdisjoint(touched.weights)
        for guess in touched.guesses:
            is_about_result = guess.belief is Belief.NO_GRAPH
            if (
                is_near
                or (is_on_weights and not is_about_result)
                or (backwards and guess.belief in _EVERYWHERE)
            ):
                found[guess] = None
    return list(found)


def sentence(guess: Guess) -> str:
    name = by_name.name_of(guess.subject) if guess.belief in _ON_OPTIMIZERS else ""
    subject = f"`{name or spelled(guess.subject)}`"
    return (
        f"{'the program' if guess.belief is Belief.ONE_PROCESS else subject} {guess.belief.value}"
    )


def spelled(term: Term) -> str:
    """What the source calls the thing that this term reads or calls."""
    node, file = term.node, term.frame.file
    if term.kind in (Kind.FREE, Kind.FOREIGN, Kind.IMPORT):
        return term.name
    if isinstance(node, syntax.FUNCTIONS):
        return node.name
    if term.kind is Kind.PICK and isinstance(node, ast.Return) and node.value is not None:
        return file.text_of(node.value)
    if isinstance(term.event, DirectCall) and isinstance(node, ast.Call):
        return file.text_of(getattr(node.func, "value", node))
    inner = node.func if isinstance(node, ast.Call) and term.kind is not Kind.ELEMENT else node
    inner = getattr(inner, "target", inner) if isinstance(inner, ast.stmt) else inner
    text = file.text_of(inner)
    return text if len(text) <= _LONGEST_SUBJECT else f"{text[: _LONGEST_SUBJECT - 3]}..."


def place_of(term: Term) -> Span:
    is_elsewhere = isinstance(term.event, Supposed) or term.kind is Kind.IMPORT
    return Span.of(term.frame.file.path, term.by.node if is_elsewhere else term.node)


def gap_at(term: Term) -> Gap:
    """Why this is not known, and where it stands."""
    return Gap(f"`{spelled(term)}` {_cause(term)}", place_of(term))


def _cause(term: Term) -> str:
    if isinstance(term.event, Supposed) and term.event.belief in _FOR_CALLERS:
        return "has no caller in sight"
    if isinstance(term.event, Supposed) and term.event.belief in SHAPE_THE_RUN:
        return "is too long to follow from here"
    root = roles.root_of(term.origin)
    while root.kind in (Kind.CALL, Kind.METHOD, Kind.EVENT) and roles.origins(root.receiver):
        root = roles.root_of(roles.origins(root.receiver)[0])
    verb = "is" if root is term.origin else "comes from what is"
    match root.kind:
        case Kind.FOREIGN:
            return "comes from a caller that is not seen"
        case Kind.FREE:
            return f"{verb} not defined"
        case Kind.IMPORT if root.name.startswith(spellings.NOT_ENTERED):
            return f"{'is' if root is term.receiver else verb} too long to follow from here"
        case Kind.IMPORT if root is term.receiver or root is term.origin:
            return "is not modelled"
        case Kind.IMPORT:
            return f"comes from `{root.name}`, in a way that is not modelled"
        case Kind.SKIPPED:
            return f"{verb} a call that was not followed, for want of budget or of a known callee"
        case Kind.PICK:
            return f"{verb} one of several values that are not told apart"
    return "is made by code that is not seen"


def is_excerpt(trace: Trace) -> bool:
    """Whether it reads an undefined name before its first update is over, and so cannot run."""
    firsts = [backward.term for backward in trace.backwards[:1]] or trace.log[-1:]
    for first in firsts:
        end = first.trip.end if first.trip else first.time if trace.backwards else first.time + 1
        for term in _undefined(trace):
            is_passed = trace.guards.implies(
                trace.guards.plausible(first.guard), trace.guards.plausible(term.guard)
            )
            if term.time <= end and is_passed and not _is_in_try(term):
                return True
    return False


def _undefined(trace: Trace) -> Iterator[Term]:
    for term in trace.terms(Kind.FREE):
        file, name = term.frame.file, term.name
        is_provided = name in _PROVIDED or name.startswith("_") or name in file.rebound_globals
        is_bound_later = name in syntax.definitions(file.tree) and (
            term.frame.function is not None or file.document.is_notebook
        )
        if not is_provided and not is_bound_later and not _may_gain_names(file):
            yield term


def _is_in_try(term: Term) -> bool:
    return any(isinstance(e.node, ast.Try) for caller in term.by.stack() for e in caller.nesting())


def _may_gain_names(file: SourceFile) -> bool:
    return file.document.runs_other_code or _binds_unseen(file.tree)


@syntax.remembered
def _binds_unseen(tree: ast.Module) -> bool:
    return "*" in syntax.definitions(tree) or not {"exec", "globals"}.isdisjoint(
        syntax.called_names(tree)
    )
