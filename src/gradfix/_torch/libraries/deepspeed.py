"""DeepSpeed. An engine counts as the network itself, with a `backward` and a `step` of its own."""

from __future__ import annotations

from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import NONE, Const, Kind, Seq, Term, Value, options_of
from gradfix._torch.events import Plain, Supposed
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries.vocabulary import READS, SILENT_OPTIMIZER, Library

# Their kernels are given `p.data`.
LIBRARY: Library = {
    r"ops\.\w+\.(Fused(Adam|Lamb|Lion)|DeepSpeedCPU(Adam|Adagrad|Lion))": SILENT_OPTIMIZER,
    "init_distributed|add_config_arguments": READS,
}


class Engines:
    def __init__(self) -> None:
        self._optimizers: dict[Value, Value] = {}

    def initialize(self, m: Machine, callee: Term, call: Call) -> Value | None:
        model, optimizer = call.argument(1, "model"), call.argument(2, "optimizer")
        if model is None:
            return None
        weights = call.argument(3, "model_parameters")
        if optimizer is None or isinstance(optimizer, Const):
            weights = weights or m.call_method(model, "parameters", call.with_args())
            maker = m.imported("deepspeed.ops.adam.FusedAdam", call.node)
            optimizer = m.call(maker, call.with_args(weights))
        # Its configuration decides on precision, sharding and accumulation.
        m.note(Supposed(Belief.PREPARES), call.node, callee, [m.library.exposed(m, model, call)])
        for _, option in options_of(model):
            self._optimizers[getattr(option, "origin", option)] = optimizer
        plain = m.note(Plain(), call.node)
        return Seq.of(model, optimizer, plain, plain)

    def has(self, engine: Value, method: str) -> bool:
        is_own = method in ("backward", "step")
        return is_own and getattr(engine, "origin", engine) in self._optimizers

    def call(self, m: Machine, engine: Value, method: str, call: Call) -> Value:
        if method == "step":
            optimizer = self._optimizers[getattr(engine, "origin", engine)]
            m.call_method(optimizer, "step", call.with_args())
            m.call_method(optimizer, "zero_grad", call.with_args())
            return NONE
        m.pass_milestone()
        flag = {"retain_graph": call.args[1]} if len(call.args) > 1 else {}
        given = Call(call.node, call.args[:1], call.kwargs | flag, call.operands)
        return m.emit_call(Kind.METHOD, "manual_backward", NONE, given)
