"""Lightning: the parts of a training loop that it runs for the user."""

from __future__ import annotations

from functools import partial

from gradfix._interp import classes, loops
from gradfix._interp.conditions import truth
from gradfix._interp.containers import get_item, present, unwrapped
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    YES,
    Const,
    Count,
    Function,
    Instance,
    Kind,
    Native,
    Seq,
    Stream,
    Table,
    Value,
    options_of,
)
from gradfix._torch import spellings
from gradfix._torch.events import (
    Toggled,
)

_OPTIMIZERS = "<optimizers>"


def method(m: Machine, name: str, call: Call) -> Value | None:
    model = call.argument(0, "model")
    if name == "fit" and isinstance(model, Instance) and is_lightning(model):
        fit(m, model, call)
        return NONE
    return None


def is_lightning(instance: Instance) -> bool:
    return any(map(spellings.is_lightning, instance.cls.outside_bases))


def inherited(m: Machine, instance: Instance, name: str) -> Value | None:
    match name:
        case "optimizers":
            return Native(partial(_optimizers, m, instance))
        case "manual_backward":
            return Native(partial(_manual_backward, m))
        case "toggle_optimizer" | "untoggle_optimizer":
            return Native(partial(_toggle, m, instance, name))
        case "toggled_optimizer":

            def manage(call: Call) -> Value:
                def run(inside: loops.Body) -> None:
                    _toggle(m, instance, "toggle_optimizer", call)
                    inside(NONE)
                    _toggle(m, instance, "untoggle_optimizer", call)

                return Stream(run, is_context=True)

            return Native(manage)
        case "log" | "log_dict" | "save_hyperparameters" | "print":
            return Native(lambda _: NONE)
        case "automatic_optimization":
            return YES
    return None


def _manual_backward(m: Machine, call: Call) -> Value:
    m.pass_milestone()
    return m.emit_call(Kind.METHOD, "manual_backward", NONE, call)


def _configured(m: Machine, instance: Instance, call: Call) -> Value:
    if _OPTIMIZERS not in instance.cells:
        given = m.call_method(instance, "configure_optimizers", call.with_args())
        listed = m.each(given, lambda option: Seq.of(*_optimizers_in(m, option, call)))
        m.write(instance.cells, _OPTIMIZERS, listed, m.live)
    return m.read(instance.cells, _OPTIMIZERS) or NONE


def _optimizers_in(m: Machine, given: Value, call: Call) -> list[Value]:
    if isinstance(given, Table):
        return [get_item(m, given, Const("optimizer"), call.node)]
    if not isinstance(given, Seq):
        return [given]
    values = present(m, given) or [value for _, value in given.entries]
    if values and isinstance(values[0], Seq):
        return _optimizers_in(m, values[0], call)  # optimizers, then schedulers
    return [optimizer for value in values for optimizer in _optimizers_in(m, value, call)]


def _optimizers(m: Machine, instance: Instance, call: Call) -> Value:
    def as_returned(listed: Value) -> Value:
        is_single = isinstance(listed, Seq) and len(listed.entries) == 1
        return get_item(m, listed, Const(0), call.node) if is_single else listed

    return m.each(_configured(m, instance, call), as_returned)


def _toggle(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    given = [call.argument(0, "optimizer") or NONE, _configured(m, instance, call)]
    return m.note(Toggled(name == "toggle_optimizer"), call.node, args=given)


def _hook(m: Machine, instance: Instance, name: str, call: Call) -> None:
    if classes.class_member(m, instance.cls, name) is not None:
        m.call_method(instance, name, Call(call.node, [], is_open=True))


def fit(m: Machine, instance: Instance, call: Call) -> None:
    """What `Trainer.fit` does with a LightningModule."""
    step = classes.class_member(m, instance.cls, "training_step")
    if not isinstance(step, Function):
        return
    for name in ("setup", "configure_model", "on_fit_start", "on_train_start"):
        _hook(m, instance, name, call)
    optimizers = _configured(m, instance, call)
    flag = m.attribute(instance, "automatic_optimization", call.node)
    is_automatic = m.guards.plausible(truth(m, flag))  # the whole class is written for one value
    loader = m.emit(Kind.FREE, call.node, "loader")

    def batch() -> None:
        assert m.trip is not None
        index = Count(m.trip.number, not m.trip.number, m.trip.loop, trip=m.trip)
        given = [m.emit(Kind.ELEMENT, call.node, str(m.trip.number), loader), index]
        _hook(m, instance, "on_train_batch_start", call)
        m.under(
            is_automatic ^ 1, lambda: m.call_method(instance, step.name, call.with_args(*given))
        )
        m.under(is_automatic, lambda: _automatic_step(m, instance, step, optimizers, given, call))
        _hook(m, instance, "on_train_batch_end", call)

    _hook(m, instance, "on_train_epoch_start", call)
    loops.repeat(m, call.node, batch)
    _hook(m, instance, "on_train_epoch_end", call)


def _automatic_step(
    m: Machine,
    instance: Instance,
    step: Function,
    optimizers: Value,
    given: list[Value],
    call: Call,
) -> None:
    takes_index = any(parameter.arg == "optimizer_idx" for parameter in step.node.args.args)
    listed = unwrapped(options_of(optimizers)[0][1])
    entries = listed.entries if isinstance(listed, Seq) else [(TRUE, listed)]
    for index, (_, optimizer) in enumerate(entries if takes_index else entries[:1]):
        _toggle(m, instance, "toggle_optimizer", call.with_args(optimizer))
        extra = [Const(index)] if takes_index else []
        output = m.call_method(instance, step.name, call.with_args(*given, *extra))
        m.each(output, partial(_descend, m, instance, optimizer, call))
        _toggle(m, instance, "untoggle_optimizer", call.with_args(optimizer))


def _descend(m: Machine, instance: Instance, optimizer: Value, call: Call, output: Value) -> Value:
    if isinstance(output, Const):
        return NONE
    is_dict = isinstance(unwrapped(output), Table)
    loss = get_item(m, output, Const("loss"), call.node) if is_dict else output
    node = call.node
    m.call_method(optimizer, "zero_grad", Call(node, []))
    if classes.class_member(m, instance.cls, "backward") is not None:
        m.call_method(instance, "backward", Call(node, [loss], is_open=True))
    else:
        m.call_method(loss, "backward", Call(node, []))
    for name in ("on_after_backward", "on_before_optimizer_step"):
        _hook(m, instance, name, call)
    m.call_method(optimizer, "step", Call(node, []))
    return NONE
