"""Accelerate's `Accelerator` and Lightning's `Fabric`, which differ only in their spellings."""

from __future__ import annotations

from gradfix._interp import conditions
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.values import Choice, Const, Kind, Term, Value, dotted_name, options_of
from gradfix._torch import spellings

PREPARING = spellings.words(
    "prepare prepare_model prepare_optimizer prepare_scheduler prepare_data_loader unwrap_model "
    "unwrap prepare_dataloader "
    "setup setup_module setup_optimizers setup_dataloaders"
)
# In one process these give back their argument; in several, a result with no graph.
GATHERING = spellings.words(
    "gather gather_for_metrics reduce pad_across_processes all_gather all_reduce "
    "broadcast to_device"
)
_MIXED = frozenset({"fp16", "bf16", "fp8", "16-mixed", "bf16-mixed", "16", 16})


def made_by(value: Value | None) -> Term | None:
    """The call that made this, if it is an `Accelerator` or a `Fabric`."""
    made = value.origin if isinstance(value, Term) else None
    maker = dotted_name(made.receiver) if made and made.kind is Kind.CALL else ""
    is_launcher = spellings.last(maker) in ("Accelerator", "Fabric")
    return made if is_launcher and maker.partition(".")[0] in spellings.FRAMEWORKS else None


def is_among(value: Value | None) -> bool:
    """Whether this is one of several things, of which one is a launcher."""
    return type(value) is Choice and any(made_by(option) for _, option in value.options)


def is_fabric(made: Term) -> bool:
    return dotted_name(made.receiver).endswith("Fabric")


def mixes_precision(m: Machine, made: Term) -> int:
    """The guard under which a launcher or a trainer runs forward passes under autocast."""
    given = made.kwargs.get("mixed_precision") or made.kwargs.get("precision")
    given = given or made.kwargs.get("**")
    mixes = FALSE
    for guard, option in options_of(given) if given else ():
        if isinstance(option, Const):
            is_mixed = int(option.value in _MIXED)
        else:
            is_mixed = conditions.unknown_condition(m, "mixed precision", made)
        mixes = m.guards.either(mixes, m.guards.both(guard, is_mixed))
    return mixes


def casting(m: Machine, launcher: Value | None) -> int | None:
    made = made_by(launcher)
    return None if made is None else mixes_precision(m, made)


def replication(made: Term) -> tuple[bool, bool] | None:
    """For a trainer or a `Fabric`: whether DDP finds unused parameters, and whether it is used."""
    strategy = made.kwargs.get("strategy", Const("auto"))
    if isinstance(strategy, Const) and strategy.value != "auto":
        name = str(strategy.value)
        return (name.endswith("unused_parameters_true"), True) if "ddp" in name else None
    if isinstance(strategy, Term) and "DDP" in dotted_name(strategy.receiver):
        return bool(getattr(strategy.kwargs.get("find_unused_parameters"), "value", False)), True
    devices = made.kwargs.get("devices") or made.kwargs.get("gpus") or Const("auto")
    count = getattr(devices, "value", None)
    if isinstance(strategy, Const) and "**" not in made.kwargs:
        is_on_cpu = getattr(made.kwargs.get("accelerator"), "value", None) == "cpu"
        if count == 1 or (is_on_cpu and count == "auto"):
            return None
    return False, isinstance(count, int) and count > 1


def accumulates(m: Machine, made: Term) -> int:
    """The guard under which an `Accelerator` syncs only on some trips."""
    steps = made.kwargs.get("gradient_accumulation_steps")
    if steps is None:
        return TRUE if "gradient_accumulation_plugin" in made.kwargs else FALSE
    return conditions.equal(m, steps, Const(1)) ^ 1
