"""Finds where to detach so that a backward no longer runs a part of its graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from gradfix._autograd.graph import Backward, Edge, Node
from gradfix._autograd.trace import Trace, is_network_frame, span_of
from gradfix._diagnosis import ports
from gradfix._diagnosis.crossings import Crossing
from gradfix._diagnosis.kinds import is_listing
from gradfix._diagnosis.ports import Port, Way
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._rewrite.edits import Detach, Suffix
from gradfix._source.span import Span
from gradfix._torch.terms import operation_of

_DEPTH = 12


class Style(Enum):
    AT_USE = auto()
    AT_CALL_SITE = auto()
    AT_SOURCE = auto()


@dataclass(frozen=True)
class Cut:
    edits: tuple[Detach, ...]
    what: str  # the first detached expression, as written
    differentiated: frozenset[Span] = frozenset()  # those on the way to an `autograd.grad`

    @property
    def at(self) -> Span:
        return self.edits[0].at

    def keeping_grad(self, *, everywhere: bool) -> Cut:
        edits = (
            replace(e, keep_grad=everywhere or e.at in self.differentiated) for e in self.edits
        )
        return Cut(tuple(edits), self.what)


def _under_queries(trace: Trace) -> set[Node]:
    return set(trace.behind_nodes(e.node for b in trace.backwards if b.is_query for e in b.roots))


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
        found = {style: cut for style in Style if (cut := self.plan(links, style))}
        plans = list(found.values())
        if source := found.get(Style.AT_SOURCE):
            is_plain = not any(edit.nesting for edit in source.edits)
            if self._is_made_once(links) or (is_plain and len(source.edits) < len(plans[0].edits)):
                plans.insert(0, source)
        if common := self._for_all_passes(links):
            plans.insert(0, common)
        yield from dict.fromkeys(plans)

    def plan(self, links: Sequence[Crossing], style: Style) -> Cut | None:
        chosen: dict[Span, Port] = {}
        differentiated: set[Span] = set()
        for consumer, edge in links:
            found = self._cut(consumer, edge, style, _DEPTH)
            if found is None:
                return None
            chosen.update((port.span, port) for port in found)
            if consumer in self.trace.once(_under_queries):
                differentiated.update(port.span for port in found)
        # A cut round a whole expression makes one inside it needless.
        spans = [s for s in sorted(chosen) if not any(o != s and o.contains(s) for o in chosen)]
        cut_off = {
            n for s in spans if chosen[s].way is Way.OUT_OF_MAKER for n in self._in(chosen[s])
        }
        spans = [s for s in spans if not _comes_only_from(self._in(chosen[s]), cut_off)]
        if not spans:
            return None
        edits = [
            Detach(span, ports.nesting_of(self.trace, chosen[span].value) or ()) for span in spans
        ]
        first = chosen[spans[0]]
        return Cut(tuple(edits), first.frame.file.text_of(first.node), frozenset(differentiated))

    def _in(self, port: Port) -> list[Node]:
        return list(self.trace.nodes_in(port.value))

    def _is_made_once(self, links: Sequence[Crossing]) -> bool:
        """Whether these are constants from before a loop, or one value that is used all over."""
        if any(_feeds_network(consumer, edge.through) for consumer, edge in links):
            return False
        tensors, trip = {edge.through for _, edge in links}, self.backward.term.trip
        is_before_loop = trip is not None and all(
            t.time < trip.loop.trips[0].start for t in tensors
        )
        return is_before_loop or len(tensors) < len({consumer.term.node for consumer, _ in links})

    def _for_all_passes(self, links: Sequence[Crossing]) -> Cut | None:
        """One cut where a graph is made that several passes run into, and that nothing needs."""
        trace = self.trace
        behind = trace.behind_nodes(edge.node for _, edge in links)
        networks = [node for node in behind if node.weights]
        passes = {b for node in networks for b in trace.visitors.get(node, ()) if not b.is_query}
        if len({b.term.node for b in passes}) < 2 or trace.gap or trace.unseen_hook:
            return None
        is_needed = any(not trace.useful_to(b, by_anyone=True).isdisjoint(networks) for b in passes)
        if is_needed or not trace.escapes.keys().isdisjoint(networks):
            return None
        shared: list[Crossing] = []
        waiting, seen = list(links), set[Node]()
        while waiting:
            consumer, edge = waiting.pop()
            node = edge.node
            if node.weights or passes.issubset(trace.visitors.get(node, ())):
                shared.append((consumer, edge))
            elif node not in seen:
                seen.add(node)
                waiting += ((node, e) for e in node.parents if trace.is_plausible(e.guard))
        cut = self.plan(shared, Style.AT_SOURCE)
        return cut if cut and len(cut.edits) == 1 and not cut.edits[0].nesting else None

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


def _comes_only_from(nodes: Sequence[Node], cut_off: set[Node], depth: int = _DEPTH) -> bool:
    """Whether these are mere arithmetic on what other cuts have freed of its graph."""
    return bool(nodes and depth) and all(
        node.parents
        and not node.weights
        and all(
            e.node in cut_off or _comes_only_from([e.node], cut_off, depth - 1)
            for e in node.parents
        )
        for node in nodes
    )


def asking_for_gradients(trace: Trace, links: Sequence[Crossing], cut: Cut) -> tuple[Suffix, ...]:
    """`.requires_grad_()` on each input of `autograd.grad` that is computed from what is cut."""
    cut_off = {edge.node for _, edge in links}
    edits = {
        Suffix(span_of(node.term), ".requires_grad_()"): None
        for query in trace.backwards
        for node in (query.inputs or () if query.is_query else ())
        if isinstance(node, Node) and _is_plain_result(trace, node)
        if all(edit.at != span_of(node.term) for edit in cut.edits)
        if node.term.node is getattr(node.term.by.node, "value", None)
        if not cut_off.isdisjoint(trace.behind_nodes([node]))
    }
    return tuple(sorted(edits, key=lambda edit: edit.at))


def _is_plain_result(trace: Trace, node: Node) -> bool:
    """One tensor from arithmetic or from an operator of torch, with no weights of its own."""
    term = node.term
    is_known = term.kind in (Kind.CALL, Kind.METHOD) and operation_of(term) is not None
    is_known &= not node.layers and not trace.tensor(term).is_sequence
    return term.kind is Kind.OPERATOR or is_known


def _feeds_network(consumer: Node, tensor: Term) -> bool:
    return any(port.way is Way.INTO_NETWORK for port in ports.uses(consumer, tensor))
