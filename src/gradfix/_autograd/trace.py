"""The record of one run, and the questions that rules ask of it."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, TypeVar, cast

from gradfix._autograd.graph import (
    Backward,
    Damage,
    Fault,
    GradientUse,
    Node,
    Replica,
    Tensor,
    Weight,
    Weights,
    Write,
)
from gradfix._autograd.replay.handlers import replay
from gradfix._autograd.replay.reruns import needs_full_walk
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.training import retain_position
from gradfix._autograd.replay.unseen import is_recursion
from gradfix._autograd.walks import leading_to, upstream
from gradfix._interp import entries
from gradfix._interp.functions import receiver_of
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.records import Frame, Gap, Loop, Missing
from gradfix._interp.values import NONE, Instance, Kind, Seq, Table, Term, Value, terms_in
from gradfix._source.span import Span
from gradfix._torch import operations, roles
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import SHAPE_THE_RUN, Belief, Guesses
from gradfix._torch.modules import is_module
from gradfix._torch.terms import operation_name

_Answer = TypeVar("_Answer")


@dataclass(eq=False)
class Failure:
    """One backward that will raise or go wrong in silence, with all that is wrong with it."""

    backward: Backward
    faults: list[Fault]

    @property
    def nodes(self) -> set[Node]:
        return {node for fault in self.faults for node in fault.nodes}

    @property
    def first(self) -> Fault:
        """The fault that PyTorch meets first. Where a node is both, freed wins over stale."""
        return max(
            self.faults, key=lambda f: (not f.is_silent, f.nodes[0].order, f.damage is Damage.FREED)
        )

    @property
    def is_silent(self) -> bool:
        return all(fault.is_silent for fault in self.faults)

    @property
    def steps(self) -> list[Write]:
        """The updates of weights that spoil it."""
        return [f.cause for f in self.faults if isinstance(f.cause, Write) and f.cause.step]

    @property
    def distinct_steps(self) -> list[GradientUse]:
        """The steps that make those updates, each once."""
        return list(dict.fromkeys(write.step for write in self.steps if write.step))


def span_of(term: Term) -> Span:
    return Span.of(term.frame.file.path, term.node)


def is_network_frame(frame: Frame) -> bool:
    is_forward = frame.function is not None and frame.function.name == "forward"
    return frame.callee is not None or (is_forward and is_module(receiver_of(frame)))


def site_of(term: Term) -> tuple[ast.AST, ...]:
    """The same for every time that the program comes this way."""
    return (term.node, *(execution.node for execution in term.by.stack()))


def _is_same_loss(fault: Fault) -> bool:
    cause, own = fault.cause, {edge.node for edge in fault.backward.roots}
    return isinstance(cause, Backward) and any(edge.node in own for edge in cause.roots)


def _lies_in_skipped_calls(fault: Fault) -> bool:
    """Of a call that was not followed, it is not known which results share a graph, or have one."""
    return not _is_same_loss(fault) and all(node.term.kind is Kind.SKIPPED for node in fault.nodes)


class Trace:
    def __init__(self, state: State, *, is_open: bool, gap: Gap | None) -> None:
        self._state = state
        self.hooks = state.hooks
        self.is_open = is_open  # it starts at a function whose callers are unseen
        self.gap = gap  # why a part of the program is missing, if one is
        self._machine = state.machine
        self.guards = state.guards
        self.backwards = state.gradients.backwards
        self.gradient_uses = state.gradients.uses
        self.clears = state.gradients.clears
        self.nodes = state.tensors.nodes
        self.exits = state.tensors.escapes
        self.cuts = state.cuts
        self.unrecorded = state.unrecorded
        self.roles = state.roles
        self.reparametrized = state.reparametrized
        self.backward_hooked = state.backward_hooked
        self.unseen_sharing = state.unseen_sharing
        self.guesses, self.suppose = state.guesses, state.suppose
        self.replicas = state.replicas
        self.refusals, self.early_reads = state.refusals, state.early_reads
        self.leafless_reads = state.leafless_reads
        self.handed_over, self.holdings = state.handed_over, state.holdings
        self.may_have_global_hook = state.may_have_global_hook
        self.is_wrapped = state.wrappers.has_any
        self.packs_sequences = state.packs_sequences
        self.entry_file = state.machine.frame.file
        self.log = state.machine.log
        self.frames = state.machine.frames
        self.executions = state.machine.executions
        self.appends = state.machine.appended
        self.side_effects = state.machine.side_effects
        self._useful: dict[tuple[Backward, bool], set[Node]] = {}
        self._plausible: dict[tuple[int, ...], bool] = {}
        self._answers: dict[Hashable, Any] = {}

    def once(self, build: Callable[..., _Answer], *arguments: Hashable) -> _Answer:
        """`build(self, *arguments)`, remembered: for indexes that only some rules need."""
        if (build, *arguments) not in self._answers:
            self._answers[build, *arguments] = build(self, *arguments)
        return cast(_Answer, self._answers[build, *arguments])

    def tensor(self, term: Term) -> Tensor:
        return self._state.tensors.of[term]

    def recipe(self, value: Value) -> int:
        return self._state.tensors.recipe(value)

    @property
    def weights(self) -> list[Weight]:
        ownership = self._state.ownership
        return [
            *ownership.every,
            *ownership.supposed.values(),
            *self._state.tensors.leaves,
        ]

    def network_weights(self, value: Value | None) -> Weights:
        """The weights of the networks that this value is or holds."""
        return self._state.tensors.network_weights(value)

    def weights_within(self, network: Term) -> Weights:
        return self._state.ownership.within(network)

    def is_optimizer(self, value: Value | None) -> bool:
        return bool(self._state.optimizers(value, TRUE))

    def weights_given_to(self, call: Term) -> set[Weight]:
        """Those that it is given, as such or in a network or an optimizer, or was made with."""
        state, given = self._state, Seq.of(call.receiver or NONE, *call.args, *call.kwargs.values())
        held = [*state.tensors.network_weights(given), *state.holdings.get(call, ())]
        held += state.tensors.weights_in(state.tensors.inputs([given]))
        for owner in roles.origins(call.receiver):
            held += state.holdings.get(roles.root_of(owner), ())
        return {weight for _, weight in held}

    def is_repeated_by_assumption(self, loop: Loop) -> bool:
        return loop is self._machine.assumed_loop

    def replicas_reached(self, backward: Backward) -> Iterator[Replica]:
        """The networks under DDP to which it sends gradients."""
        for replica in () if backward.is_query else self.replicas:
            if any(self.is_plausible(backward.weights.get(w, FALSE)) for w in replica.weights):
                yield replica

    def casting_at(self, time: int) -> int:
        """The guard under which autocast is on then."""
        changes = self._state.castings
        return changes[bisect_right(changes, time, key=lambda change: change[0]) - 1][1]

    def is_distributed(self, replica: Replica) -> bool:
        """Ask only where the answer decides something, since it may be a guess."""
        return replica.is_certain or not self.suppose(Belief.ONE_PROCESS, replica.term)

    def without_guesses(self) -> Trace:
        """The same run, in which whatever is not seen may do anything."""
        state = replay(self._machine, self.roles, {}, Guesses(are_allowed=False))
        return Trace(state, is_open=self.is_open, gap=self.gap)

    @property
    def is_rough(self) -> bool:
        """Whether the run has passed over some of the project's code."""
        return any(guess.belief in SHAPE_THE_RUN for guess in self.guesses.made.values())

    @cached_property
    def skipped_calls(self) -> list[Term]:
        """Those of the project's code that the run has not seen into at all."""
        return [term for term in self.terms(Kind.SKIPPED) if not is_recursion(term)]

    def is_made_up(self, backward: Backward) -> bool:
        """Whether it stands for a trainer that is not in sight."""
        guesses = self.guesses.made.values()
        return any(
            g.belief is Belief.TRAINED and g.subject.node is backward.term.node for g in guesses
        )

    def was_assigned(self, owner: Term, attribute: str) -> bool:
        return attribute in self._machine.term_cells.get(owner.origin, ())

    @property
    def oversimplified(self) -> set[str]:
        """The classes whose forward pass was condensed into a plan that does not do it justice."""
        plans = self._state.shortcuts.made
        return {plan.owner.cls.name for plan in plans if needs_full_walk(self._state, plan)}

    @property
    def condensed(self) -> set[str]:
        return {plan.owner.cls.name for plan in self._state.shortcuts.made}

    def retain_position(self, backward: Backward) -> int:
        """The position that `retain_graph` has among its call's arguments."""
        return retain_position(backward.term)

    def nodes_in(self, value: Value | None) -> Iterator[Node]:
        for term in terms_in(value):
            yield from (node for _, node in self.tensor(term).sources)

    def is_plausible(self, *guards: int) -> bool:
        if guards not in self._plausible:
            joint = reduce(self.guards.both, guards)
            self._plausible[guards] = bool(self.guards.plausible(joint))
        return self._plausible[guards]

    def can_happen(self, *guards: int) -> bool:
        """Like `is_plausible`, but also sure where guards were widened. It costs more."""
        return self.once(Trace._can_hold, reduce(self.guards.both, guards))

    def _can_hold(self, guard: int) -> bool:
        return self._machine.widening.can_hold(guard)

    def terms(self, *kinds: Kind) -> list[Term]:
        """The log's terms of these kinds, in order."""
        return [term for term in self._machine.log if term.kind in kinds]

    def is_assumed(self, earlier: Term, later: Term) -> bool:
        return entries.is_assumed(self._machine, earlier, later)

    @cached_property
    def faults(self) -> list[Fault]:
        """One that raises nothing matters only where it reaches gradients that are wanted."""
        found = []
        for fault in self._state.gradients.faults:
            if fault.is_silent:
                useful = self.useful_to(fault.backward) if fault.backward.meant_for else set()
                fault = replace(fault, nodes=[node for node in fault.nodes if node in useful])
            found += [fault] if fault.nodes else []
        return found

    def is_doubtful(self, fault: Fault) -> bool:
        """Whether it rests on an order of calls, or a pair of tests, that may never come about."""
        is_assumed = self.is_assumed(fault.cause.term, fault.backward.term)
        is_related = self.guards.joins_related_tests(fault.guard)
        if is_assumed or is_related or _lies_in_skipped_calls(fault):
            return True
        cause, again = fault.cause, fault.backward
        is_twice = (
            isinstance(cause, Backward) and cause.losses == again.losses and not cause.retains
        )
        if is_twice and cause.guard == again.guard and cause.term.trip is again.term.trip:
            return False  # whatever else holds, the one loss goes backward twice
        return not self.can_happen(fault.guard)

    def always_raises(self, guard: int) -> bool:
        """Whether the program raises under all the settings in which this guard can hold."""
        return self.guards.implies(self.guards.settings(guard), self._raising_settings)

    @cached_property
    def _raising_settings(self) -> int:
        guards = self.guards
        raises = FALSE
        for fault in self.faults:
            if not (
                fault.is_silent or guards.joins_periods(fault.cause.guard, fault.backward.guard)
            ):
                raises = guards.either(raises, fault.guard)
        for absent in self.missing:
            on_every_trip = guards.settings(absent.guard ^ 1) ^ 1
            raises = guards.either(raises, on_every_trip) if absent.is_field else raises
        return guards.settings(raises)

    @cached_property
    def missing(self) -> list[Missing]:
        """None is certain where code that was not followed may have put it there."""
        if not self._machine.missing or self.is_open or self.gap or self.terms(Kind.SKIPPED):
            return []
        is_all_seen = not self._state.shown_objects and not any(
            isinstance(value, Table) and not value.cells
            for call in self.terms(Kind.CALL, Kind.METHOD, Kind.ESCAPE)
            for value in (*call.args, *call.kwargs.values())
        )
        return self._machine.missing if is_all_seen else []

    @cached_property
    def failures(self) -> list[Failure]:
        """The first failure of each backward call in the source, for each kind of cause."""
        by_backward: dict[Backward, Failure] = {}
        for fault in self.faults:
            if not self._machine.blind_spot and not self.is_doubtful(fault):
                failure = by_backward.setdefault(fault.backward, Failure(fault.backward, []))
                failure.faults.append(fault)
        found: list[Failure] = []
        seen: set[object] = set()
        for failure in by_backward.values():
            site = site_of(failure.backward.term)
            broken = {
                (site, node.term.node, node.term.by.node, fault.is_overwrite)
                for fault in failure.faults
                for node in fault.nodes
            }
            if not broken <= seen:
                found.append(failure)
            seen |= broken
        return found

    def first_of_each(self, backwards: Iterable[Backward]) -> list[Backward]:
        first: dict[object, Backward] = {}
        for backward in backwards:
            first.setdefault(site_of(backward.term), backward)
        return list(first.values())

    def trained_by(self, backward: Backward) -> set[Weight]:
        """The weights that the steps meant for this backward update with its gradients."""
        return self.once(Trace._trained_by, backward)

    def _trained_by(self, backward: Backward) -> set[Weight]:
        return {
            arrival.weight
            for arrival in backward.arrivals
            if self.is_plausible(arrival.guard, backward.meant_for.get(arrival.use, 0))
        }

    def intended_for(self, backward: Backward) -> set[Weight]:
        """The weights of the steps meant for it, whether it reaches them or not."""
        return {
            weight
            for step, meant in backward.meant_for.items()
            for weight, held in step.weights.items()
            if self.is_plausible(meant, held)
        }

    def wanted_by(self, backward: Backward, *, by_anyone: bool) -> set[Node | Weight]:
        """Where its gradients must arrive: at the steps meant for it, or at any use at all."""
        if backward.is_query:
            return backward.inputs or {*backward.weights, *backward.reach}
        wanted: set[Node | Weight] = {weight for weight in backward.weights if weight.is_watched}
        wanted.update(node for node in backward.reach if node.is_watched)
        for arrival in backward.arrivals:
            is_meant = self.guards.both(arrival.guard, backward.meant_for.get(arrival.use, 0))
            is_read = not arrival.use.updates and not arrival.weight.owners
            if by_anyone or is_meant or is_read:
                wanted.add(arrival.weight)
        steps = self.gradient_uses if by_anyone else backward.meant_for
        if any(step.optimizer and step.optimizer.holds_foreign for step in steps):
            wanted.update(node for node in backward.reach if node.is_foreign)
        return wanted

    def useful_to(self, backward: Backward, *, by_anyone: bool = False) -> set[Node]:
        """The nodes that it has to run for that. With no use in sight, all of them."""
        if (backward, by_anyone) not in self._useful:
            wanted = self.wanted_by(backward, by_anyone=by_anyone)
            useful = leading_to(backward.reach, wanted)
            useful.update(node for node in wanted if isinstance(node, Node) and node.is_watched)
            is_aimless = not wanted and not backward.meant_for
            self._useful[backward, by_anyone] = set(backward.reach) if is_aimless else useful
        return self._useful[backward, by_anyone]

    def passes_through(self, backward: Backward) -> set[Weight]:
        """The weights of networks that lie on its way to those that it trains."""
        trained = self.trained_by(backward)
        on_the_way = leading_to(backward.reach, set(trained))
        return {w for node in on_the_way for _, w in node.layers if w not in trained}

    def are_opposed(self, one: Backward, other: Backward) -> bool:
        """Whether one trains a network that the other only goes through, as in a GAN."""
        if any(node.is_custom for backward in (one, other) for node in backward.reach):
            return False  # such as a gradient reversal, which is there to send gradients on
        judges = bool(self.trained_by(one) & self.passes_through(other))
        is_judged = bool(self.trained_by(other) & self.passes_through(one))
        return judges != is_judged  # where each goes through the other, they work together

    def backwards_for(self, step: GradientUse) -> list[Backward]:
        return [b for b in self.backwards if self.is_plausible(b.meant_for.get(step, 0))]

    @cached_property
    def reached(self) -> set[Node]:
        return {node for backward in self.backwards for node in backward.reach}

    @cached_property
    def visitors(self) -> dict[Node, list[Backward]]:
        found: dict[Node, list[Backward]] = {}
        for backward in self.backwards:
            for node in backward.reach:
                found.setdefault(node, []).append(backward)
        return found

    @cached_property
    def escapes(self) -> dict[Node, Term]:
        """The nodes that code out of sight may send a gradient through, and what lets them out."""
        exits = [(e.term, source) for e in self._state.tensors.escapes for source in e.sources]
        for node in self._state.tensors.nodes:
            if node.may_keep and node not in self.reached:
                exits += [(node.term, (edge.guard, edge.node)) for edge in node.parents]
        found: dict[Node, Term] = {}
        for term, (_, start) in exits:
            waiting = [start]
            while waiting:
                node = waiting.pop()
                if node not in found:
                    found[node] = term
                    waiting += (edge.node for edge in node.parents)
        return found

    @cached_property
    def unseen_hook(self) -> bool:
        """Whether a forward hook that may keep activations was never seen to run."""
        hooks = (hook for listed in self.hooks.by_module.values() for hook in listed)
        return any(hook not in self.hooks.run or isinstance(hook.function, Term) for hook in hooks)

    def behind(self, value: Value | None) -> dict[Node, int]:
        sources = [s for term in terms_in(value) for s in self.tensor(term).sources]
        return upstream(self.guards, sources)

    def behind_nodes(self, nodes: Iterable[Node]) -> dict[Node, int]:
        return upstream(self.guards, [(1, node) for node in nodes])

    def loss_terms(self, backward: Backward) -> list[Term]:
        """The summands of its loss, and the sums and scalings that join them, from the top."""
        found: dict[Term, None] = {}
        waiting = list(backward.losses)
        while waiting:
            term = waiting.pop()
            if term not in found:
                found[term] = None
                waiting += self.parts_of(term)
        return list(found)

    def parts_of(self, term: Term) -> list[Term]:
        """What a sum or a scaling is made of; nothing for any other operation."""
        name = operations.normalised(operation_name(term))
        if term.kind not in _COMPUTED or name not in operations.COMBINING:
            return []
        given = (term.receiver, *term.args) if term.kind is not Kind.CALL else term.args[:1]
        parts = [part for value in given for part in terms_in(value)]
        if name in ("mul", "truediv", "div") and sum(map(self._is_computed, parts)) > 1:
            return []
        return [part for part in parts if not self.tensor(part).is_inert]

    def _is_computed(self, term: Term) -> bool:
        tensor = self.tensor(term)
        return tensor.is_tensor or any(self.is_plausible(guard) for guard, _ in tensor.sources)

    def call_of(self, node: Node, seen_from: Term) -> tuple[Span, str]:
        """The outermost call of a network that made this node, and what the source calls it."""
        term = node.term
        file, expression, network = term.frame.file, term.node, term.receiver
        for frame in term.frame.stack():
            if frame.spans(seen_from.time) or frame.parent is None or frame.call is None:
                break
            if is_network_frame(frame) and frame.call.node is not seen_from.node:
                file, expression, network = frame.parent.file, frame.call.node, frame.callee
        callee = expression.func if isinstance(expression, ast.Call) else expression
        if isinstance(callee, ast.Attribute) and callee.attr == "forward":
            callee = callee.value
        name = file.text_of(callee)
        if name == "self" and isinstance(network, Instance):
            name = network.cls.name
        if term.kind is Kind.FREE and node.weights:
            name = by_name.name_of(node.weights[0][1].term)
        return Span.of(file.path, expression), name if len(name) < 50 else name[:47] + "..."

    def outermost(self, term: Term, seen_from: Term) -> Span:
        return self.call_of(Node(term, 0, ()), seen_from)[0]

    def is_unseen(self, weight: Weight) -> bool:
        return roles.is_unseen(weight.term)

    def name_of(self, weight: Weight) -> str:
        return by_name.name_of(weight.term)


_COMPUTED = (Kind.OPERATOR, Kind.UPDATE, Kind.METHOD, Kind.CALL)
