"""Lightning: the parts of a training loop that it runs for the user."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gradfix._interp import classes, loops
from gradfix._interp.conditions import truth
from gradfix._interp.containers import get_item, present, set_item, unwrapped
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
    Term,
    Value,
    dotted_name,
    options_of,
    terms_in,
)
from gradfix._torch import contexts, modules, spellings
from gradfix._torch.events import Autocast, Plain, Replicated, Supposed, Toggled
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries import launchers

_OPTIMIZERS = "<optimizers>"
_CALLBACKS = "<callbacks>"
_PLAIN_FIELDS = spellings.words(
    "device dtype hparams current_epoch global_step global_rank local_rank logger loggers on_gpu"
)
_BATCH_TRANSFERS = (
    "on_before_batch_transfer",
    "transfer_batch_to_device",
    "on_after_batch_transfer",
)
# Lightning's own callbacks that freeze, replace or run anything; the others only watch.
_ACTING = ("Finetuning", "Pruning", "Averaging", "Lambda")


def method(m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
    model = call.argument(0, "model")
    if name != "fit" or not isinstance(model, Instance) or not is_lightning(model):
        return None
    made = receiver.origin if isinstance(receiver, Term) else None
    is_trainer = made is not None and _is_own(dotted_name(made.receiver), ("Trainer",))
    fit(m, model, made if is_trainer else None, call)
    return NONE


def _is_own(name: str, endings: tuple[str, ...] = ("",)) -> bool:
    return name.partition(".")[0] in spellings.FRAMEWORKS and name.endswith(endings)


def is_lightning(instance: Instance) -> bool:
    return any(map(spellings.is_lightning, instance.cls.outside_bases))


def inherited(m: Machine, instance: Instance, name: str) -> Value | None:
    """Among these is what Lightning does where a hook is not overridden."""
    match name:
        case "optimizers":
            return Native(partial(_optimizers, m, instance))
        case "lr_schedulers":
            return Native(lambda call: m.note(Plain(), call.node))
        case "manual_backward":
            return Native(partial(_manual_backward, m, instance))
        case "backward":
            return Native(partial(_backward, m))
        case "optimizer_step":
            return Native(partial(_optimizer_step, m))
        case "optimizer_zero_grad":
            return Native(
                lambda call: m.call_method(_optimizer_in(call), "zero_grad", call.with_args())
            )
        case "toggle_optimizer" | "untoggle_optimizer":
            return Native(partial(_toggle, m, instance, name == "toggle_optimizer"))
        case "toggled_optimizer":
            return Native(partial(_toggled, m, instance))
        case "freeze" | "unfreeze":
            flag = Const(name == "unfreeze")
            return Native(
                lambda call: m.call_method(instance, "requires_grad_", call.with_args(flag))
            )
        case "log" | "log_dict" | "save_hyperparameters" | "print":
            return Native(lambda _: NONE)
        case "automatic_optimization":
            return YES
    if name in _PLAIN_FIELDS:
        return m.identify(m.note(Plain(), m.execution.node), name, instance)
    return None


def _optimizer_in(call: Call) -> Value:
    return call.argument(2, "optimizer") or NONE


def _backward(m: Machine, call: Call) -> Value:
    m.pass_milestone()
    return m.emit_call(Kind.METHOD, "manual_backward", NONE, call)


def _manual_backward(m: Machine, instance: Instance, call: Call) -> Value:
    hooks = _Hooks(m, instance, call)
    hooks.fire("on_before_backward", *call.args[:1])
    m.call_method(instance, "backward", call)
    hooks.fire("on_after_backward")
    return NONE


def _optimizer_step(m: Machine, call: Call) -> Value:
    m.call(call.argument(3, "optimizer_closure") or NONE, call.with_args())
    return m.call_method(_optimizer_in(call), "step", call.with_args())


def before_manual_step(m: Machine, optimizer: Value, call: Call) -> None:
    """An optimizer that `self.optimizers()` gave calls a hook before it steps."""
    for frame in m.frame.stack():
        owner = frame.call.args[0] if frame.call and frame.call.args else None
        is_step = frame.function is not None and frame.function.name == "training_step"
        if is_step and isinstance(owner, Instance) and optimizer in _held(m, owner):
            _Hooks(m, owner, call).fire("on_before_optimizer_step", optimizer)
            return


def _held(m: Machine, instance: Instance) -> Sequence[Value]:
    return terms_in(m.read(instance.cells, _OPTIMIZERS))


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


def _toggle(m: Machine, instance: Instance, is_on: bool, call: Call) -> Value:
    given = [call.argument(0, "optimizer") or NONE, _configured(m, instance, call)]
    return m.note(Toggled(is_on), call.node, args=given)


def _toggled(m: Machine, instance: Instance, call: Call) -> Value:
    def run(inside: loops.Body) -> None:
        _toggle(m, instance, True, call)
        inside(NONE)
        _toggle(m, instance, False, call)

    return Stream(run, is_context=True)


@dataclass
class _Hooks:
    m: Machine
    module: Instance
    call: Call

    def fire(self, name: str, *given: Value) -> None:
        """The callbacks' hooks of this name, and then the module's."""
        m, listed = self.m, self.m.read(self.module.cells, _CALLBACKS)
        for guard, callback in listed.entries if isinstance(listed, Seq) else ():
            is_own = isinstance(callback, Instance) and self._defines(callback, name)
            if is_own or (isinstance(callback, Term) and name in _SHOWN_TO_UNKNOWN):
                call = self.call.with_args(m.unknown(self.call.node), self.module, *given)
                m.under(guard, partial(m.call_method, callback, name, call))
            elif isinstance(callback, Instance) and self._defines(
                callback, _FINETUNING.get(name, "")
            ):
                more = (
                    []
                    if name == "setup"
                    else [m.unknown(self.call.node), *_held(m, self.module)[:1]]
                )
                call = self.call.with_args(self.module, *more)
                m.under(guard, partial(m.call_method, callback, _FINETUNING[name], call))
        self.own(name, *given)

    def has(self, name: str) -> bool:
        listed = self.m.read(self.module.cells, _CALLBACKS)
        owners = [self.module, *(c for _, c in (listed.entries if isinstance(listed, Seq) else ()))]
        return any(isinstance(owner, Instance) and self._defines(owner, name) for owner in owners)

    def own(self, name: str, *given: Value) -> Value | None:
        if not self._defines(self.module, name):
            return None
        return self.m.call_method(self.module, name, self.call.with_args(*given))

    def _defines(self, instance: Instance, name: str) -> bool:
        return classes.class_member(self.m, instance.cls, name) is not None


# What the hooks of `BaseFinetuning` call.
_FINETUNING = {"setup": "freeze_before_training", "on_train_epoch_start": "finetune_function"}
_SHOWN_TO_UNKNOWN = ("setup", "on_after_backward", "on_train_batch_end")


def callbacks_in(m: Machine, given: Value | None) -> list[tuple[int, Value]]:
    found: list[tuple[int, Value]] = []
    for guard, option in options_of(given) if given else ():
        if isinstance(option, Seq):
            inner = ((own, e) for own, value in option.entries for e in callbacks_in(m, value))
            found += [(m.guards.both(m.guards.both(guard, own), g), v) for own, (g, v) in inner]
        elif isinstance(option, Term):
            maker = dotted_name(option.origin.receiver)
            if not _is_own(maker) or any(word in maker for word in _ACTING):
                found.append((guard, option))
        elif isinstance(option, Instance):
            found.append((guard, option))
            if any(word in base for base in option.cls.outside_bases for word in _ACTING):
                found.append((guard, option.shadow))
    return found


def fit(m: Machine, instance: Instance, trainer: Term | None, call: Call) -> None:
    """What `Trainer.fit` does with a LightningModule."""
    step = classes.class_member(m, instance.cls, "training_step")
    if not isinstance(step, Function):
        return
    hooks, plain = _Hooks(m, instance, call), m.note(Plain(), call.node)
    listed = callbacks_in(m, trainer and trainer.kwargs.get("callbacks"))
    listed += callbacks_in(m, hooks.own("configure_callbacks"))
    m.write(instance.cells, _CALLBACKS, Seq("tuple", listed), m.live)
    hooks.fire("setup", Const("fit"))
    hooks.own("configure_model")
    optimizers = _configured(m, instance, call)
    whole = modules.whole(m, instance, call)
    if trainer is None:
        m.note(Supposed(Belief.PLAIN_TRAINER), step.node, instance.shadow, [whole])
    elif replication := launchers.replication(trainer):
        m.note(Replicated(*replication), call.node, whole)
    casts = launchers.mixes_precision(m, trainer) if trainer else 0
    flag = m.attribute(instance, "automatic_optimization", call.node)
    is_automatic = m.guards.plausible(truth(m, flag))  # the whole class is written for one value

    def training_step(*given: Value) -> Value:
        run = partial(m.call_method, instance, step.name, call.with_args(*given))
        return contexts.inside(m, Autocast(casts), call.node, run) if casts else run()

    def trip() -> None:
        assert m.trip is not None
        index = Count(m.trip.number, not m.trip.number, m.trip.loop, trip=m.trip)
        batch: Value = m.emit(Kind.ELEMENT, call.node, str(m.trip.number), plain)
        for name in _BATCH_TRANSFERS:
            batch = hooks.own(name, batch, plain, plain) or batch
        hooks.fire("on_train_batch_start", batch, index)
        run = partial(training_step, batch, index)

        def step_as(choice: Value) -> Value:
            return _automatic_steps(hooks, step, optimizers, index, run) if choice is YES else run()

        outputs = m.each(m.boolean(is_automatic), step_as)
        outputs = m.each(outputs, partial(_as_reported, m, call))
        hooks.fire("on_train_batch_end", outputs, batch, index)

    def epoch() -> None:
        hooks.fire("on_train_epoch_start")
        loops.repeat(m, call.node, trip)
        hooks.fire("on_train_epoch_end")

    for name in ("on_fit_start", "on_train_start"):
        hooks.fire(name)
    if hooks.has("on_train_epoch_end"):  # what it changes shows in the next epoch
        loops.repeat(m, call.node, epoch)
    else:
        epoch()
    for name in ("on_train_end", "on_fit_end"):
        hooks.fire(name)


def _loss_in(m: Machine, output: Value, call: Call) -> Value:
    is_dict = isinstance(unwrapped(output), Table)
    return get_item(m, output, Const("loss"), call.node) if is_dict else output


def _as_reported(m: Machine, call: Call, output: Value) -> Value:
    """Hooks get the loss without its graph, and all other outputs with theirs."""
    if isinstance(output, Const):
        return output
    table = unwrapped(output)
    copy = (
        m.call_method(table, "copy", call.with_args())
        if isinstance(table, Table)
        else Table(m.time)
    )
    set_item(m, copy, Const("loss"), m.note(Plain(), call.node), call.node)
    return copy


def _automatic_steps(
    hooks: _Hooks, step: Function, optimizers: Value, index: Count, run: partial[Value]
) -> Value:
    """Before Lightning 2, `training_step` ran once for each optimizer, with its index."""
    m, module, call = hooks.m, hooks.module, hooks.call
    takes_index = any(parameter.arg == "optimizer_idx" for parameter in step.node.args.args)
    listed = unwrapped(options_of(optimizers)[0][1])
    entries = listed.entries if isinstance(listed, Seq) else [(TRUE, listed)]
    outputs: list[Value] = [NONE]

    def closure(optimizer: Value, extra: list[Value], _: Call) -> Value:
        outputs.append(run(*extra))
        return m.each(outputs[-1], partial(_descend, hooks, optimizer, index))

    for number, (_, optimizer) in enumerate(entries if takes_index else entries[:1]):
        extra: list[Value] = [Const(number)] if takes_index else []
        given = call.with_args(index, index, optimizer, Native(partial(closure, optimizer, extra)))
        _toggle(m, module, True, call.with_args(optimizer))
        hook = classes.class_member(m, module.cls, "optimizer_step")
        if isinstance(hook, Function) and len(hook.node.args.args) <= len(given.args) + 1:
            m.call_method(module, "optimizer_step", given)
        else:
            if hook is not None:
                m.lose_track("`optimizer_step` has the signature of Lightning 1")
            _optimizer_step(m, given)
        _toggle(m, module, False, call.with_args(optimizer))
    return outputs[-1]


def _descend(hooks: _Hooks, optimizer: Value, index: Count, output: Value) -> Value:
    m, module, call = hooks.m, hooks.module, hooks.call
    hooks.fire("on_before_zero_grad", optimizer)
    m.call_method(module, "optimizer_zero_grad", call.with_args(index, index, optimizer))
    loss = _loss_in(m, output, call)
    if not isinstance(loss, Const):
        _manual_backward(m, module, call.with_args(loss))
    hooks.fire("on_before_optimizer_step", optimizer)
    hooks.own("configure_gradient_clipping", optimizer)
    return loss
