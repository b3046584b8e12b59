"""Finds where to detach so that a backward no longer runs a part of its graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gradfix._autograd.graph import Backward, Edge, Node
from gradfix._autograd.trace import Trace, is_network_frame
from gradfix._diagnosis import ports
from gradfix._diagnosis.crossings import Crossing
from gradfix._diagnosis.kinds import is_listing
from gradfix._diagnosis.ports import Port, Way
from gradfix._interp.values import Term, terms_in
from gradfix._rewrite.edits import Detach
from gradfix._source.span import Span

_DEPTH = 12


class Style(Enum):
    AT_USE = auto()
    AT_CALL_SITE = auto()
    AT_SOURCE = auto()


@dataclass(frozen=True)
class Cut:
    edits: tuple[Detach, ...]
    what: str  # the first detached expression, as written

    @property
    def at(self) -> Span:
        return self.edits[0].at

    def keeping_grad(self) -> Cut:
        return Cut(tuple(Detach(e.at, e.nesting, keep_grad=True) for e in self.edits), self.what)


def _needed_uses(trace: Trace, by_anyone: bool) -> dict[Term, list[int]]:
    """For each tensor, the times at which it enters an operation that must send a gradient back."""
    needed: dict[Term, list[int]] = {}
    for backward in trace.backwards:
        useful = trace.useful_to(backward, by_anyone=by_anyone)
        wanted = trace.wanted_by(backward, by_anyone=by_anyone)
        for root in backward.roots:
            needed.setdefault(root.through, []).append(backward.term.time)
        for node in useful:
            for edge in node.parents:
                is_live = trace.guards.both(backward.reach.get(node, 1), edge.guard)
                if is_live and (edge.node in useful or edge.node in wanted):
                    needed.setdefault(edge.through, []).append(node.term.time)
    return needed


@dataclass
class Cutter:
    trace: Trace
    backward: Backward
    by_anyone: bool
    within: Callable[[Port], bool] | None = None  # set for a statement that is about to be copied

    def plans(self, links: Sequence[Crossing]) -> Iterator[Cut]:
        """Ways to cut all these links, best first."""
        seen: set[Cut] = set()
        styles = list(Style)
        if self._is_made_once(links):
            styles.insert(0, Style.AT_SOURCE)
        for style in styles:
            cut = self.plan(links, style)
            if cut is not None and cut not in seen:
                seen.add(cut)
                yield cut

    def plan(self, links: Sequence[Crossing], style: Style) -> Cut | None:
        chosen: dict[Span, Port] = {}
        for consumer, edge in links:
            found = self._cut(consumer, edge, style, _DEPTH)
            if found is None:
                return None
            chosen.update((port.span, port) for port in found)
        # A cut round a whole expression makes one inside it needless.
        spans = [s for s in sorted(chosen) if not any(o != s and o.contains(s) for o in chosen)]
        if not spans:
            return None
        edits = [
            Detach(span, ports.nesting_of(self.trace, chosen[span].value) or ()) for span in spans
        ]
        first = chosen[spans[0]]
        return Cut(tuple(edits), first.frame.file.text_of(first.node))

    def _is_made_once(self, links: Sequence[Crossing]) -> bool:
        """Whether these are constants from before a loop, or one value that is used all over."""
        if any(_feeds_network(consumer, edge.through) for consumer, edge in links):
            return False
        tensors, trip = {edge.through for _, edge in links}, self.backward.term.trip
        is_before_loop = trip is not None and all(
            t.time < trip.loop.trips[0].start for t in tensors
        )
        return is_before_loop or len(tensors) < len({consumer.term.node for consumer, _ in links})

    def _cut(self, consumer: Node, edge: Edge, style: Style, depth: int) -> list[Port] | None:
        tensor, node = edge.through, edge.node
        can_pass = depth > 0 and not node.weights and bool(node.parents)
        is_internal = any(
            frame.spans(tensor.time)
            and not frame.spans(self.backward.term.time)
            and (is_network_frame(frame) or style is not Style.AT_SOURCE)
            for frame in consumer.term.frame.stack()
        )
        if is_internal and can_pass and (further := self._cut_behind(node, style, depth)):
            return further
        for port in self._ranked(consumer, tensor, style):
            if self._is_cuttable(port):
                return [port]
        if can_pass and (further := self._cut_behind(node, style, depth)):
            return further
        made = ports.makers(self.trace, consumer, tensor) if self.within is None else []
        return next(([port] for port in made if self._is_cuttable(port)), None)

    def _cut_behind(self, node: Node, style: Style, depth: int) -> list[Port] | None:
        found: list[Port] = []
        for edge in node.parents:
            if edge.node.is_foreign and not edge.node.parents:
                continue
            further = self._cut(node, edge, style, depth - 1)
            if further is None:
                return None
            found += further
        return found

    def _ranked(self, consumer: Node, tensor: Term, style: Style) -> list[Port]:
        listed = ports.uses(consumer, tensor)
        if style is Style.AT_SOURCE:
            return ports.makers(self.trace, consumer, tensor) + listed
        networks = [port for port in listed if port.way is Way.INTO_NETWORK]
        outside = [
            port for port in networks if not ports.is_inside_network(port, self.backward.term)
        ]
        return outside[-1:] + listed if style is Style.AT_USE else listed

    def _is_cuttable(self, port: Port) -> bool:
        nesting = ports.nesting_of(self.trace, port.value)
        if nesting is None or (not nesting and is_listing(port.node)):
            return False
        if self.within is not None:
            return self.within(port) and not self._holds_useful(port)
        if self.by_anyone and ports.is_inside_network(port, self.backward.term):
            return False  # to save work is no reason to change what a network is
        needed = self.trace.once(_needed_uses, self.by_anyone)
        return all(
            ports.nesting_of(self.trace, passage.value) == nesting
            and not any(
                passage.start <= time <= passage.end
                for tensor in terms_in(passage.value)
                for time in needed.get(tensor, ())
            )
            for passage in ports.passages(self.trace, port)
        )

    def _holds_useful(self, port: Port) -> bool:
        useful = self.trace.useful_to(self.backward)
        return any(node in useful for node in self.trace.nodes_in(port.value))


def _feeds_network(consumer: Node, tensor: Term) -> bool:
    return any(port.way is Way.INTO_NETWORK for port in ports.uses(consumer, tensor))
