"""Finds terms of a loss that a cut has left with no way to any weight."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from gradfix._autograd.graph import Backward, Weight
from gradfix._autograd.trace import Trace, is_network_frame, site_of
from gradfix._autograd.walks import leading_to
from gradfix._diagnosis import severed
from gradfix._interp import syntax
from gradfix._interp.records import Execution
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._torch import operations
from gradfix._torch.operations import Effect
from gradfix._torch.terms import effect_of, operation_name

_SUMS = ("add", "sub", "sum", "stack", "mean", "neg")
_DEPTH = 60


@dataclass
class Stranded:
    """`cuts` drop a graph; `wraps` make a new tensor of the result, and would drop it again."""

    cuts: list[Term] = field(default_factory=list)
    wraps: list[Term] = field(default_factory=list)


def stranded_passes(trace: Trace) -> Iterator[tuple[Backward, Stranded]]:
    """A loop's second trip may read what its first has left, cut off."""
    runs: dict[object, list[Backward]] = {}
    for backward in trace.backwards if trace.cuts else ():
        runs.setdefault(site_of(backward.term), []).append(backward)
    for alike in runs.values():
        for backward in alike[:2]:
            if stranded := stranded_in(trace, backward):
                yield backward, stranded
                break


def stranded_in(trace: Trace, backward: Backward) -> Stranded | None:
    intended = trace.intended_for(backward)
    if backward.is_query or backward.inputs is not None or not intended or not trace.cuts:
        return None
    search = _Search(trace, backward, intended)
    for term in idle_terms(trace, backward):
        search.start = term
        search.follow(term, _DEPTH)
    return search.found if search.found.cuts else None


def idle_terms(trace: Trace, backward: Backward) -> Iterator[Term]:
    # Its own step may be skipped on this trip, and still be what it is there for.
    used = trace.wanted_by(backward, by_anyone=True).union(
        *(trace.trained_by(b) for b in trace.backwards if b.term.node is backward.term.node)
    )
    useful = trace.useful_to(backward, by_anyone=True) | leading_to(backward.reach, used)

    def has_way(term: Term) -> bool:
        own = (weight for _, weight in trace.tensor(term).weights)
        return not useful.isdisjoint(trace.nodes_in(term)) or not used.isdisjoint(own)

    waiting, seen = list(backward.losses), set()
    while waiting:
        term = waiting.pop()
        if term not in seen:
            seen.add(term)
            parts = [part for part in trace.parts_of(term) if not _is_residual(term, part)]
            if not has_way(term):
                yield term
            elif slots := _slots(trace, term, backward):
                waiting += slots
            else:
                waiting += (
                    parts
                    if operations.normalised(operation_name(term)) in _SUMS
                    else filter(has_way, parts)
                )


def _slots(trace: Trace, vector: Term, backward: Backward) -> list[Term]:
    """What has been put into a new tensor, as by `losses[1] = ...`."""
    writes = trace.tensor(vector).writes if effect_of(vector) is Effect.FRESH else ()
    stores = (w.term for w in writes if w.term.time < backward.term.time)
    return [t for store in stores if store.kind is Kind.SET_ITEM for t in terms_in(store.args[0])]


def _is_residual(total: Term, part: Term) -> bool:
    """A network that adds its input to its output does not make that a term of the loss."""
    return any(is_network_frame(frame) and part.time < frame.start for frame in total.frame.stack())


@dataclass
class _Search:
    trace: Trace
    backward: Backward
    weights: set[Weight]
    found: Stranded = field(default_factory=Stranded)
    start: Term | None = None  # the idle term of the loss
    _known: dict[Term, bool] = field(default_factory=dict)

    def follow(self, term: Term, depth: int) -> bool:
        if term not in self._known:
            self._known[term] = False
            self._known[term] = depth > 0 and self._leads_to_cut(term, depth)
        return self._known[term]

    def _leads_to_cut(self, term: Term, depth: int) -> bool:
        trace = self.trace
        effect = effect_of(term)
        if term.kind not in (
            Kind.CALL,
            Kind.METHOD,
            Kind.OPERATOR,
            Kind.UPDATE,
            Kind.ITEM,
            Kind.ATTRIBUTE,
            Kind.EVENT,
        ):
            return False
        if (
            effect in (Effect.FRESH, Effect.NUMBER)
            or trace.tensor(term).is_inert
            or operations.normalised(operation_name(term)) == "numpy"
        ):
            return False
        if term.mode and term not in trace.cuts and self._is_live(term):
            return False
        if not self._is_same_update(term):
            return False
        if term in trace.cuts and self._weights_behind(term) & self.weights:
            if self._is_deliberate(term):
                return False
            self.found.cuts.append(term)
            if term.mode:
                return True
        inputs = list(severed.inputs_of(term))
        if term.kind is Kind.ITEM:
            inputs = list(terms_in(term.receiver))
        inputs = [
            inner for inner in inputs if inner.time < term.time
        ]  # a list may have grown since
        is_criterion = (
            len(term.args) > 1
            and term.kind is Kind.CALL
            and not any(n.layers for n in trace.nodes_in(term))
        )
        follows = (self.follow(inner, depth - 1) for inner in inputs)
        leads = any(follows) if is_criterion else any(list(follows))
        if leads and (
            effect in (Effect.DETACH, Effect.COPY)
            or (trace.tensor(term).is_number and term.kind is Kind.CALL)
            or not term.mode
        ):
            self.found.wraps.append(term)
        return leads or term in self.found.cuts

    def _is_live(self, term: Term) -> bool:
        """Whether the term has a way of its own to the weights, whatever is cut behind it."""
        return any(w in self.weights for node in self.trace.behind(term) for _, w in node.weights)

    def _weights_behind(self, term: Term) -> set[Weight]:
        own = self.trace.unrecorded.get(term, set())
        return own | severed.weights_behind(self.trace, term)

    def _is_same_update(self, term: Term) -> bool:
        """What is left from before a step is a constant by necessity."""
        return not any(
            term.time < step.term.time < self.backward.term.time
            and step.updates
            and not self.weights.isdisjoint(step.weights)
            for step in self.trace.gradient_uses
        )

    def _is_extra_term(self, cut: Term, conditions: list[Execution]) -> bool:
        """Whether the branch adds a term to a live one, and the other branch has no use for the
        value that is cut. The condition then chooses the term, and not whether it trains."""
        if len(conditions) != 1 or self.start is None or self.start.guard != cut.guard:
            return False
        branching, names = conditions[0].node, syntax.loaded_names(cut.node)
        jumps = (ast.Return, ast.Continue, ast.Break)
        if any(isinstance(inner, jumps) for inner in syntax.statements_in([branching])):
            return False  # the code below is then the other branch
        own = {execution.node for execution in cut.by.nesting()}
        others = [
            s for block in syntax.blocks_of(branching) if own.isdisjoint(block) for s in block
        ]
        is_added_here = any(
            node.term.name == "add"
            and node.term.guard == cut.guard
            and self.start in node.term.args
            for node in self.backward.reach
        )
        return is_added_here and all(names.isdisjoint(syntax.loaded_names(s)) for s in others)

    def _is_deliberate(self, cut: Term) -> bool:
        trace, value = self.trace, severed.cut_value(cut)
        around = {e.node for caller in self.backward.term.by.stack() for e in caller.nesting()}
        if not cut.mode and trace.is_plausible(cut.guard, self.backward.guard ^ 1):
            return True  # code that also evaluates, and then skips its backward pass
        tests = (syntax.mentioned_names(node.test) for node in around if isinstance(node, ast.If))
        if any(names & {"requires_grad", "grad_fn"} for names in tests):
            return True
        conditions = [
            e for e in cut.by.nesting() if isinstance(e.node, ast.If) and e.node not in around
        ]
        is_optional = cut.trip is self.backward.term.trip and trace.is_plausible(
            self.backward.guard, _guard_as_written(cut) ^ 1
        )
        if (conditions or is_optional) and not self._is_extra_term(cut, conditions):
            return True
        if cut in trace.once(constants_of, self.backward):
            return True
        is_live = any(node in self.backward.reach for node in trace.nodes_in(value))
        trains = not self.weights.isdisjoint(self.backward.weights)
        trains |= any(node.is_foreign for node in self.backward.reach)
        is_difference = trains and any(term.name == "sub" for term in terms_in(value))
        return (is_live or is_difference) and cut in trace.loss_terms(self.backward)


def _guard_as_written(cut: Term) -> int:
    """One cut is logged for each value that its input may be, but only a test makes it optional."""
    choosing = (ast.IfExp, ast.BoolOp, ast.comprehension)
    has_test = any(isinstance(node, choosing) for node in syntax.walk(cut.by.node))
    return cut.guard if has_test else cut.by.guard


def constants_of(trace: Trace, backward: Backward) -> set[Term]:
    """The constants in the terms that do train. A term made of them alone, such as the entropy
    in a divergence, only shifts the loss."""
    useful, sums = trace.useful_to(backward), set(trace.loss_terms(backward))
    waiting = [slot for term in sums for slot in _slots(trace, term, backward)]
    while waiting:
        if (term := waiting.pop()) not in sums:
            sums.add(term)
            waiting += trace.parts_of(term)
    live = [node.term for node in useful if not (node.term in sums and trace.parts_of(node.term))]
    found: set[Term] = set()
    waiting = [given for term in live for given in severed.inputs_of(term)]
    while waiting:
        term = waiting.pop()
        if term not in found and not any(trace.nodes_in(term)):
            found.add(term)
            waiting += () if term in trace.cuts else severed.inputs_of(term)
    return found
