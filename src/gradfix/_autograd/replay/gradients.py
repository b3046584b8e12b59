"""Backward passes, steps and clears: what they free, spoil, fill and use."""

from __future__ import annotations

from collections.abc import Sequence

from gradfix._autograd.graph import (
    Arrival,
    Backward,
    Clear,
    Fault,
    GradientUse,
    Node,
    Optimizer,
    Weight,
    Weights,
    Write,
)
from gradfix._autograd.walks import leading_to, upstream
from gradfix._interp import budgets
from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.values import Term

_PATHS_MODULUS = (1 << 61) - 1


class Gradients:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self.backwards: list[Backward] = []
        self.uses: list[GradientUse] = []
        self.clears: list[Clear] = []
        self.faults: list[Fault] = []
        self._awaiting: list[tuple[Backward, int, int]] = []  # with: still open, has been stepped

    def run(self, backward: Backward, leaves: Weights) -> None:
        guards = self._guards
        starts = [(guards.both(backward.guard, edge.guard), edge.node) for edge in backward.roots]
        reach = upstream(guards, starts)
        if backward.inputs is not None:
            running = leading_to(reach, backward.inputs)
            if not backward.is_query:
                running.update(node for node in reach if node in backward.inputs)
            reach = {node: guard for node, guard in reach.items() if node in running}
        backward.reach = reach
        self._count_paths(backward)
        self._find_faults(backward)
        for node, reached in reach.items():
            if freeing := guards.without(reached, backward.retains):
                node.freed.append((freeing, backward))
            if node.weights:
                self._deliver(backward, reached, node.weights)
        self._deliver(backward, backward.guard, leaves)
        self.backwards.append(backward)
        if not backward.is_query:
            for weight, guard in backward.weights.items():
                weight.pending.append((guard, backward))
                weight.has_gradient = guards.either(weight.has_gradient, guard)
            self._open(backward)

    def _deliver(self, backward: Backward, reached: int, weights: Weights) -> None:
        guards = self._guards
        for guard, weight in weights:
            if backward.inputs is None or weight in backward.inputs:
                arrives = guards.both(guards.both(reached, guard), weight.enabled)
                if arrives:
                    before = backward.weights.get(weight, FALSE)
                    backward.weights[weight] = guards.either(before, arrives)

    def _count_paths(self, backward: Backward) -> None:
        paths, both = backward.paths, self._guards.both
        for edge in backward.roots:
            paths[edge.node] = paths.get(edge.node, 0) + 1
        for node, reached in backward.reach.items():
            count = paths.get(node, 0)
            for guard, weight in node.weights:
                if guard == TRUE or both(reached, guard):
                    paths[weight] = (paths.get(weight, 0) + count) % _PATHS_MODULUS
            for guard, parent, _ in node.parents:
                if guard == TRUE or both(reached, guard):
                    paths[parent] = (paths.get(parent, 0) + count) % _PATHS_MODULUS

    def _find_faults(self, backward: Backward) -> None:
        guards = self._guards
        found: dict[object, Fault] = {}

        def note(cause: Backward | Write, node: Node, guard: int, is_silent: bool = False) -> None:
            if likely := guards.plausible(guard):
                fault = Fault(backward, cause, [], FALSE, is_silent)
                fault = found.setdefault((cause.term, is_silent), fault)
                fault.guard = guards.either(fault.guard, likely)
                if node not in fault.nodes[-1:]:
                    fault.nodes.append(node)
            elif backward.suspect is None and guards.suspected(guard):
                backward.suspect = cause.term

        def note_write(write: Write, node: Node, guard: int) -> None:
            hidden = TRUE if write.is_silent else node.hides
            note(write, node, guards.without(guard, hidden))
            if hidden:
                unnoticed = guards.both(guard, hidden)
                note(
                    write,
                    node,
                    unnoticed if write.step else guards.both(unnoticed, guards.doubt),
                    True,
                )

        for node, reached in backward.reach.items():
            for guard, earlier in node.freed:
                note(earlier, node, guards.both(guards.both(reached, node.saves), guard))
            for guard, writes in node.saved:
                for write in reversed(writes):
                    if write.term.time <= node.term.time:
                        break
                    note_write(write, node, guards.both(guards.both(reached, guard), write.guard))
        self.faults += sorted(found.values(), key=lambda fault: fault.cause.term.time)

    def _open(self, backward: Backward) -> None:
        """A backward is meant for the first run of steps after it; the next backward ends a run."""
        guards = self._guards
        narrowed = (
            (earlier, guards.without(is_open, guards.both(stepped, backward.guard)), stepped)
            for earlier, is_open, stepped in self._awaiting
        )
        self._awaiting = [entry for entry in narrowed if guards.plausible(entry[1])]
        self._awaiting.append((backward, backward.guard, FALSE))

    def use(self, step: GradientUse) -> None:
        for weight, held in step.weights.items():
            applies = self._guards.both(step.guard, held)
            for guard, backward in weight.pending:
                if arrives := self._guards.both(applies, guard):
                    backward.arrivals.append(Arrival(backward, step, weight, arrives))
        self.uses.append(step)
        if step.updates:
            self.count_as_update(step)

    def count_as_update(self, step: GradientUse) -> None:
        step.updates = True
        for index, (backward, is_open, stepped) in enumerate(self._awaiting):
            if meant := self._guards.both(is_open, step.guard):
                backward.meant_for[step] = meant
                self._awaiting[index] = backward, is_open, self._guards.either(stepped, meant)

    def step(self, term: Term, guard: int, optimizer: Optimizer, writes: int = TRUE) -> None:
        guards = self._guards
        if optimizer.syncs != TRUE:
            self._defer(optimizer, guards.without(guard, optimizer.syncs))
            guard = guards.both(guard, optimizer.syncs)
        step = GradientUse(term, guard, dict(optimizer.weights), optimizer)
        self.use(step)
        for backward, meant in optimizer.deferred:
            if meant := guards.both(meant, guard):
                backward.meant_for[step] = guards.either(backward.meant_for.get(step, FALSE), meant)
        left = ((backward, guards.without(meant, guard)) for backward, meant in optimizer.deferred)
        optimizer.deferred = [entry for entry in left if guards.plausible(entry[1])]
        for is_silent in (False, True):
            happens = guards.both(guards.both(guard, writes), optimizer.is_fused ^ (not is_silent))
            for weight, held in step.weights.items() if happens else ():
                if written := guards.both(guards.both(happens, held), weight.has_gradient):
                    weight.writes.append(Write(term, written, step, is_silent))

    def _defer(self, optimizer: Optimizer, guard: int) -> None:
        """What is meant for a step that is skipped is meant for that optimizer's next real one."""
        for index, (backward, is_open, stepped) in enumerate(self._awaiting):
            if meant := self._guards.both(is_open, guard):
                optimizer.deferred.append((backward, meant))
                self._awaiting[index] = backward, is_open, self._guards.either(stepped, meant)

    def read(self, term: Term, guard: int, weights: Weights) -> GradientUse:
        read: dict[Weight, int] = {}
        for held, weight in weights:
            read[weight] = self._guards.either(read.get(weight, FALSE), held)
        step = GradientUse(term, guard, read, updates=False)
        self.use(step)
        return step

    def clear(self, term: Term, guard: int, weights: Weights, *, to_none: bool) -> None:
        guards = self._guards
        self.clears.append(Clear(term, guard, weights))
        for held, weight in weights:
            clears = guards.both(guard, held)
            remaining: list[tuple[int, Backward]] = []
            for pending, backward in weight.pending:
                if guards.plausible(guards.both(pending, clears)):
                    backward.cleared.add(weight)
                if left := guards.without(pending, clears):
                    if guards.size(left) > budgets.GUARD_SIZE and not guards.plausible(left):
                        left = guards.without(guards.both(guards.doubt, backward.guard), clears)
                    remaining.append((left, backward))
            weight.pending = remaining
            if to_none:
                weight.has_gradient = guards.without(weight.has_gradient, clears)

    def last_reader(self, weights: Sequence[tuple[int, Weight]]) -> GradientUse | None:
        """The reader of these gradients since the last backward: half of a hand-written update."""
        since = self.backwards[-1].term.time if self.backwards else 0
        for step in reversed(self.uses):
            if step.term.time < since:
                break
            if any(weight in step.weights for _, weight in weights):
                return None if step.optimizer else step
        return None
