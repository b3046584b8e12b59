"""Follows what a launcher does to the networks and optimizers that it prepares."""

from __future__ import annotations

from gradfix._interp.conditions import unknown_condition
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import Kind, Seq, Term, Value
from gradfix._torch import modules
from gradfix._torch.events import Autocast, Replicated, Supposed, Syncs
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries import launchers
from gradfix._torch.libraries.fabric import Callbacks
from gradfix._torch.wrappers import Wrappers


class Launching:
    def __init__(self, wrappers: Wrappers) -> None:
        self._wrappers = wrappers
        self._prepared: list[Value] = []
        self._batches = 0
        self._fabrics: dict[Term, Callbacks] = {}
        self.syncs = TRUE

    def method(self, m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
        if name == "accumulate" and (made := launchers.made_by(receiver)):
            self._count_batch(m, made, call)
        if name == "call" and (callbacks := self._callbacks_of(m, receiver)):
            return callbacks.run(m, call)
        if name == "step":
            return self._step(m, receiver, call)
        if name not in launchers.PREPARING or not call.args:
            return None
        if (made := launchers.made_by(receiver)) is None:
            names = by_name.name_of(receiver), by_name.receiver_as_written(call.node)
            if not any(map(by_name.is_launcher, names)):
                return None
            wholes = [modules.whole(m, value, call) for value in call.args]
            m.note(Supposed(Belief.PREPARES), call.node, receiver, wholes)
        elif name != "unwrap_model":
            for value in call.args:
                self._prepare(m, made, value, call)
            if name == "setup" and (callbacks := self._callbacks_of(m, receiver)):
                callbacks.set_up(m, call)
            elif name == "setup_optimizers" and (callbacks := self._callbacks_of(m, receiver)):
                callbacks.optimizers += call.args
        return call.args[0] if len(call.args) == 1 else Seq.of(*call.args)

    def _callbacks_of(self, m: Machine, launcher: Value) -> Callbacks | None:
        made = launchers.made_by(launcher)
        if made is not None and made not in self._fabrics and launchers.is_fabric(made):
            self._fabrics[made] = Callbacks(m, made)
        return self._fabrics.get(made) if made else None

    def _step(self, m: Machine, optimizer: Value, call: Call) -> Value | None:
        for callbacks in self._fabrics.values():
            if optimizer in callbacks.optimizers:
                step = m.emit_call(Kind.METHOD, "step", optimizer, call)
                callbacks.after_step(m, optimizer, call)
                return step
        return None

    def _prepare(self, m: Machine, made: Term, value: Value, call: Call) -> None:
        self._prepared.append(value)
        if is_on := launchers.mixes_precision(m, made):
            self._wrappers.add(value, Autocast(is_on))
        is_fabric = launchers.is_fabric(made)
        if replication := launchers.replication(made) if is_fabric else (False, False):
            m.note(Replicated(*replication), call.node, modules.whole(m, value, call))

    def _count_batch(self, m: Machine, made: Term, call: Call) -> None:
        """Every second batch stands for those on which the optimizers do step."""
        if not (accumulates := launchers.accumulates(m, made)):
            return
        self._batches += 1
        if m.trip is not None:
            m.trip.loop.is_periodic = True
        irregular = unknown_condition(m, "irregular", made, self._batches, expected=False)
        self.syncs = m.guards.either(accumulates ^ 1, irregular ^ (self._batches % 2 == 0))
        m.note(Syncs(self.syncs), call.node, args=list(self._prepared))

    def condition(self, term: Term) -> int | None:
        is_asked = term.kind is Kind.ATTRIBUTE and term.name == "sync_gradients"
        return self.syncs if is_asked and launchers.made_by(term.receiver) else None
