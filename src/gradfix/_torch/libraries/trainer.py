"""The `Trainer` of transformers: the loop that it runs round a subclass's methods."""

from __future__ import annotations

from functools import partial

from gradfix._interp import classes, loops
from gradfix._interp.conditions import truth
from gradfix._interp.containers import get_item
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import NO, NONE, Const, Instance, Kind, Native, Seq, Table, Value
from gradfix._torch import modules, spellings
from gradfix._torch.events import Plain, Supposed
from gradfix._torch.guesses.record import Belief

DRIVEN = ("training_step", "compute_loss")
_PLAIN_FIELDS = spellings.words("args state control tokenizer processing_class")
_ACTING = ("callbacks", "compute_loss_func", "model_init")


def is_trainer(instance: Instance) -> bool:
    return any(map(is_trainer_class, instance.cls.outside_bases))


def is_trainer_class(name: str) -> bool:
    return name.startswith("transformers.") and spellings.last(name) in (
        "Trainer",
        "Seq2SeqTrainer",
    )


def inherited(m: Machine, trainer: Instance, name: str) -> Value | None:
    match name:
        case "__init__":
            return Native(partial(_initialise, m, trainer))
        case "train":
            return Native(partial(train, m, trainer))
        case "create_optimizer":
            return Native(partial(_create_optimizer, m, trainer))
        case "training_step":
            return Native(partial(_training_step, m, trainer))
        case "compute_loss":
            return Native(partial(_compute_loss, m))
        case "_prepare_inputs" | "_prepare_input":
            return Native(lambda call: call.argument(0, "inputs") or NONE)
        case "log" | "compute_loss_context_manager" | "autocast_smart_context_manager":
            return Native(lambda call: m.note(Plain(), call.node))
    if name in _PLAIN_FIELDS:
        return m.identify(m.note(Plain(), m.execution.node), name, trainer)
    return None


def _set(m: Machine, trainer: Instance, name: str, value: Value, call: Call) -> None:
    classes.set_attribute(m, trainer, name, value, call.node)


def _initialise(m: Machine, trainer: Instance, call: Call) -> Value:
    model = call.argument(0, "model")
    if model is None or isinstance(model, Const):
        model = m.emit(Kind.FOREIGN, call.node, "model")
    _set(m, trainer, "model", model, call)
    accelerator = m.call(m.imported("accelerate.Accelerator", call.node), call.with_args())
    _set(m, trainer, "accelerator", accelerator, call)
    pair = call.kwargs.get("optimizers")
    _set(m, trainer, "optimizer", get_item(m, pair, Const(0), call.node) if pair else NONE, call)
    if acting := [call.kwargs[name] for name in _ACTING if name in call.kwargs]:
        m.call_method(trainer.shadow, "add_callback", call.with_args(*acting, model))
    return NONE


def _create_optimizer(m: Machine, trainer: Instance, call: Call) -> Value:
    def make(given: Value) -> Value:
        if not isinstance(given, Const):
            return given
        model = m.attribute(trainer, "model", call.node)
        weights = m.call_method(model, "parameters", call.with_args())
        return m.call(m.imported("torch.optim.AdamW", call.node), call.with_args(weights))

    optimizer = m.each(m.attribute(trainer, "optimizer", call.node), make)
    _set(m, trainer, "optimizer", optimizer, call)
    return optimizer


def _compute_loss(m: Machine, call: Call) -> Value:
    model, inputs = call.argument(0, "model") or NONE, call.argument(1, "inputs") or NONE
    outputs = m.call(model, Call(call.node, [], {"**": inputs}, is_open=True))

    def loss_in(output: Value) -> Value:
        if isinstance(output, (Seq, Table)):
            return get_item(m, output, Const("loss" if isinstance(output, Table) else 0), call.node)
        return m.attribute(output, "loss", call.node)

    loss = m.each(outputs, loss_in)
    with_outputs = truth(m, call.argument(2, "return_outputs") or NO)
    return m.choose([(with_outputs, Seq.of(loss, outputs)), (with_outputs ^ 1, loss)])


def _training_step(m: Machine, trainer: Instance, call: Call) -> Value:
    given = [call.argument(0, "model") or NONE, call.argument(1, "inputs") or NONE]
    count: dict[str, Value] = {"num_items_in_batch": m.note(Plain(), call.node)}
    loss = m.call_method(trainer, "compute_loss", Call(call.node, given, count))
    m.pass_milestone()
    m.emit_call(Kind.METHOD, "manual_backward", NONE, call.with_args(loss))
    return m.note(Plain(), call.node)


def train(m: Machine, trainer: Instance, call: Call) -> Value:
    model, plain = m.attribute(trainer, "model", call.node), m.note(Plain(), call.node)
    m.call_method(trainer, "create_optimizer", call.with_args())
    optimizer = m.attribute(trainer, "optimizer", call.node)
    whole = modules.whole(m, model, call)
    m.note(Supposed(Belief.PLAIN_TRAINER), call.node, trainer.shadow, [whole])

    def trip() -> None:
        assert m.trip is not None
        inputs = m.emit(Kind.ELEMENT, call.node, str(m.trip.number), plain)
        m.call_method(trainer, "training_step", call.with_args(model, inputs, plain))
        m.call_method(optimizer, "step", call.with_args())
        m.call_method(model, "zero_grad", call.with_args())

    loops.repeat(m, call.node, trip)
    return plain
