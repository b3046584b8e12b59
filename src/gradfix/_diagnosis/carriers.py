"""Finds the variables that take a graph into the next trip of a loop."""

from __future__ import annotations

from gradfix._autograd.trace import Trace
from gradfix._autograd.walks import downstream
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.failures import Diagnosis
from gradfix._diagnosis.records import terms_held
from gradfix._interp.records import Binding, Loop, Trip


class Carry:
    def __init__(self, diagnosis: Diagnosis, loop: Loop) -> None:
        self.trace, self.backward, self.loop = diagnosis.trace, diagnosis.backward, loop
        trip = self.backward.term.trip
        assert trip is not None
        self.trip: Trip = next(around for around in trip.stack() if around.loop is loop)
        tainted = downstream(self.backward, diagnosis.outdated)
        start = loop.trips[0].start
        self.old = {node for node in tainted if start < node.term.time < self.trip.start}
        self.fresh = {node for node in self.backward.reach if node.term.time >= self.trip.start}
        self.carriers = self._carriers()

    @property
    def is_recurrent(self) -> bool:
        """Whether this trip runs the same weights, which thus go on learning after a cut."""
        again = {weight for node in self.fresh for _, weight in node.weights}
        trained = self.trace.trained_by(self.backward)
        return all(w in again for node in self.old for _, w in node.weights if w in trained)

    def _carriers(self) -> list[Binding]:
        entering = {e.through for node in self.fresh for e in node.parents if e.node in self.old}
        entering.update(edge.through for edge in self.backward.roots if edge.node in self.old)
        found: dict[object, Binding] = {}
        for execution in st.during(self.trace, self.trip.start, self.backward.term.time):
            for _, binding in execution.reads:
                if binding.time < self.trip.start and not entering.isdisjoint(
                    terms_held(binding.value)
                ):
                    found.setdefault((binding.owner, st.label_of(binding)), binding)
        held = [binding.value for binding in found.values()]
        return [binding for binding in found.values() if binding.owner not in held]

    @property
    def names(self) -> str:
        return ", ".join(f"`{st.label_of(binding)}`" for binding in self.carriers) or "a value"


def is_updated_in_this_loop(trace: Trace, diagnosis: Diagnosis) -> bool:
    """Whether a step ever spoils this backward, so that keeping the graph would not help."""
    site = diagnosis.backward.term.node
    return diagnosis.follows_step or any(
        fault.backward.term.node is site and getattr(fault.cause, "step", None)
        for fault in trace.faults
    )
