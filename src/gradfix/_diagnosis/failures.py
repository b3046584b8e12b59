"""Sorts a failure by what would mend it. Each rule for a crash starts from here."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property

from gradfix._autograd.graph import Backward, Node, Refused
from gradfix._autograd.trace import Failure, Trace, site_of, span_of
from gradfix._autograd.unknowns import is_excerpt
from gradfix._autograd.walks import downstream
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.absent_gradients import of_no_leaf
from gradfix._diagnosis.comparisons import Comparison, comparisons
from gradfix._diagnosis.severed import detaches_within
from gradfix._interp.records import Loop, Trip
from gradfix._interp.values import Kind, Term
from gradfix._source.span import Span
from gradfix._torch import roles
from gradfix._torch.terms import layer_name

SOME_SETTINGS = "it raises only under some settings; under the others, the fix changes the numbers"


@dataclass
class Diagnosis:
    trace: Trace
    failure: Failure

    @property
    def backward(self) -> Backward:
        return self.failure.backward

    @cached_property
    def overwritten(self) -> set[Node]:
        """Nodes spoiled by an in-place operation that is no update of weights."""
        return {
            node for fault in self.failure.faults if fault.is_overwrite for node in fault.nodes
        } - self._otherwise_broken

    @cached_property
    def _otherwise_broken(self) -> set[Node]:
        useful = self._needed_by(self.backward)
        return {
            node
            for fault in self.failure.faults
            for node in fault.nodes
            if not fault.is_overwrite or node not in useful
        }

    @cached_property
    def needless(self) -> set[Node]:
        """Broken nodes that this backward has no reason to run."""
        if self.blocking_detaches:
            return self._otherwise_broken - self.trace.useful_to(self.backward)
        return self._otherwise_broken - self._needed_by(self.backward)

    def _needed_by(self, backward: Backward) -> Set[Node]:
        """Where it trains nothing that is seen, nobody can say that it needs less than all."""
        has_purpose = backward.is_query or self.trace.trained_by(backward)
        return self.trace.useful_to(backward) if has_purpose else backward.reach.keys()

    @cached_property
    def freed_in_passing(self) -> dict[Backward, set[Node]]:
        """Nodes that it needs, and that an earlier backward had no reason to run."""
        found: dict[Backward, set[Node]] = {}
        spoiled: set[Node] = set()
        for fault in self.failure.faults:
            nodes = set(fault.nodes) - self.needless
            if isinstance(fault.cause, Backward):
                found[fault.cause] = nodes - self._needed_by(fault.cause)
                nodes -= found[fault.cause]
            spoiled |= nodes
        return {b: nodes - spoiled for b, nodes in found.items() if nodes - spoiled}

    @cached_property
    def outdated(self) -> set[Node]:
        """Broken nodes that it needs, and that no detach can save."""
        saved = {node for nodes in self.freed_in_passing.values() for node in nodes}
        return self._otherwise_broken - self.needless - saved

    @cached_property
    def moment(self) -> int:
        """When the last harm was done."""
        return max(fault.cause.term.time for fault in self.failure.faults)

    def moment_for(self, nodes: set[Node]) -> int:
        faults = [fault for fault in self.failure.faults if not nodes.isdisjoint(fault.nodes)]
        return max((fault.cause.term.time for fault in faults), default=self.moment)

    @cached_property
    def follows_step(self) -> bool:
        """Whether weights of the outdated nodes were updated since, noticed by autograd or not."""
        weights = {weight for node in self.outdated for _, weight in node.layers or node.weights}
        behind = self.trace.behind_nodes(self.outdated)
        weights.update(weight for node in behind for _, weight in node.weights)
        start = min((node.term.time for node in self.outdated), default=self.moment)
        return any(
            start < step.term.time < self.backward.term.time
            and step.updates
            and self.trace.is_plausible(step.guard, self.backward.guard)
            and any(self.trace.is_plausible(step.weights.get(weight, 0)) for weight in weights)
            for step in self.trace.gradient_uses
        )

    @cached_property
    def hoisted_from(self) -> Loop | None:
        """The loop that goes through the outdated nodes on every trip, though they predate it."""
        trip = self.backward.term.trip
        nodes = self.outdated or self.needless
        for around in trip.stack() if trip else ():
            start = around.loop.trips[0].start
            if any(node.term.time < start for node in nodes) and self.moment_for(nodes) > start:
                return around.loop
        return None

    @cached_property
    def carried_by(self) -> Loop | None:
        """The loop on an earlier trip of which the outdated nodes were made."""
        trip = self.backward.term.trip
        for around in trip.stack() if trip else ():
            start = around.loop.trips[0].start
            older = [node for node in self.outdated if start < node.term.time < around.start]
            if older and not self._is_phase(around, older):
                return around.loop
        return None

    def _is_phase(self, trip: Trip, older: list[Node]) -> bool:
        """A loop over listed phases is no iteration: this trip does not make those nodes anew."""
        if not trip.loop.is_listed:
            return False
        sites = {site_of(node.term) for node in older}
        own = (node for node in self.trace.nodes if trip.spans(node.term.time))
        return not any(site_of(node.term) in sites for node in own)

    @property
    def is_guessed(self) -> bool:
        is_doubted = self._is_freed_through_unseen and not self.trace.once(is_excerpt)
        return is_doubted or self._is_carried_into_unseen

    @property
    def _is_freed_through_unseen(self) -> bool:
        """Whether another loss got to this graph only by an unknown method, which may detach."""

        def is_unknown(node: Node) -> bool:
            return node.may_keep and node.term.kind is Kind.METHOD

        def reaches_in_sight(earlier: Backward, nodes: list[Node]) -> bool:
            seen = {edge.node for edge in earlier.roots}
            for node in earlier.reach:
                if node in seen and not is_unknown(node):
                    seen.update(edge.node for edge in node.parents)
            return not seen.isdisjoint(nodes)

        roots = {edge.node for edge in self.backward.roots}
        return all(
            isinstance(fault.cause, Backward)
            and site_of(fault.cause.term) != site_of(self.backward.term)
            and roots.isdisjoint(edge.node for edge in fault.cause.roots)
            and not reaches_in_sight(fault.cause, fault.nodes)
            for fault in self.failure.faults
        )

    @property
    def _is_carried_into_unseen(self) -> bool:
        """Whether state is carried only into a network made out of sight, which may cut it."""
        trip = self.backward.term.trip
        if self.carried_by is None or trip is None:
            return False
        start = next(around.start for around in trip.stack() if around.loop is self.carried_by)
        entered = [
            node
            for node in self.backward.reach
            if any(edge.node.term.time < start <= node.term.time for edge in node.parents)
        ]
        networks = [weight.term for node in entered for _, weight in node.layers]
        is_known = any(layer_name(term) or roles.is_unseen(term) for term in networks)
        return bool(entered) and not is_known and all(node.layers for node in entered)

    @cached_property
    def is_loss_early(self) -> bool:
        """Whether the whole loss was built before the step that spoils it."""
        steps = [write.term.time for write in self.failure.steps]
        if not steps:
            return False
        tainted = downstream(self.backward, self.outdated)
        sums = {term for term in self.trace.loss_terms(self.backward) if self.trace.parts_of(term)}
        return all(
            node.term in sums and st.in_frame(self.backward.term.by, node.term.frame)
            for node in tainted
            if node.term.time > min(steps)
        )

    @cached_property
    def blocking_detaches(self) -> list[Term]:
        """Detaches that keep a reused output from the weights that this backward is to train."""
        idle = self._otherwise_broken - self.trace.useful_to(self.backward)
        return detaches_within(self.trace, self.backward, idle)

    @property
    def moment_is_past(self) -> bool:
        """Whether the harm was done by an update of its own, not by this one's last trip."""
        return self.hoisted_from is None and self.carried_by is None

    @cached_property
    def risk(self) -> str | None:
        """Why a fix that changes the numbers is unsafe, unless the program is sure to raise."""
        trace, backward = self.trace, self.backward
        if (
            trace.intended_for(backward)
            and not trace.trained_by(backward)
            and not self.blocking_detaches
        ):
            return "the program then runs, but this loss reaches no weight of the step after it"
        return self.risk_from_settings

    @cached_property
    def comparisons(self) -> list[Comparison]:
        if not self.outdated:
            return []
        since = min(fault.cause.term.time for fault in self.failure.faults)
        return list(comparisons(self.trace, self.backward, self.outdated, since))

    @property
    def risk_of_renewing(self) -> str | None:
        is_snapshot = not any(node.layers for node in self.outdated)
        if any(
            is_snapshot or c.is_with_itself or c.node.term.kind is Kind.OPERATOR
            for c in self.comparisons
        ):
            return (
                "the loss sets this against a fresh output, so the old value may be what is meant"
            )
        return self.risk

    @cached_property
    def is_own_step_early(self) -> bool:
        """Whether the steps that spoil it update all that it reaches, and so are its own."""
        stepped = {w for step in self.failure.distinct_steps for w in step.weights}
        return stepped.issuperset(weight for weight in self.backward.weights if weight.is_network)

    @cached_property
    def steps_before_own_pass(self) -> bool:
        """Whether the steps that spoil it apply only what this call left on the trip before."""
        steps = set(self.failure.distinct_steps)
        passes = {site_of(b.term) for step in steps for b in self.trace.backwards_for(step)}
        return passes == {site_of(self.backward.term)}

    @cached_property
    def risk_from_settings(self) -> str | None:
        if self.trace.always_raises(self.backward.guard):
            return None
        if self.failure.is_silent:
            return "the program raises nothing as it is, so the fix changes its numbers"
        if any(fault.is_silent for fault in self.failure.faults):
            return "with autocast or a fused step it raises nothing, so the fix changes the numbers"
        return SOME_SETTINGS


def failing_use(diagnosis: Diagnosis) -> Span:
    """The backward call or, where a helper makes it for several losses, the call of the helper."""
    term = diagnosis.backward.term
    frame = st.common_frame([term.by, *(fault.cause.term.by for fault in diagnosis.failure.faults)])
    caller = st.in_frame(term.by, frame) if frame else None
    is_shared = any(
        other.term.node is term.node and site_of(other.term) != site_of(term)
        for other in diagnosis.trace.backwards
    )
    return st.span_at(caller) if caller and is_shared and caller is not term.by else span_of(term)


def diagnoses(trace: Trace) -> list[Diagnosis]:
    return trace.once(_diagnosed)


def _diagnosed(trace: Trace) -> list[Diagnosis]:
    # These raise first, and what is wrong with the graph goes with their repair.
    computed = {n for r in trace.refusals if r.kind is Refused.NON_LEAF for n in r.nodes}
    computed.update(trace.behind_nodes(n for absent in of_no_leaf(trace) for n in absent.nodes))
    writes = {r.term for r in trace.refusals if r.kind is Refused.WRITE_TO_LEAF}
    failures = (
        failure
        for failure in trace.failures
        if computed.isdisjoint(failure.nodes)
        if not writes.issuperset(fault.cause.term for fault in failure.faults)
    )
    every = (Diagnosis(trace, failure) for failure in failures)
    return [diagnosis for diagnosis in every if not diagnosis.is_guessed]
