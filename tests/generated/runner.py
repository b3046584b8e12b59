"""Runs a program under real PyTorch, in this process."""

import gc
import os
import sys
import warnings
from dataclasses import dataclass
from types import ModuleType

import torch
from torch import distributed as dist
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook

_ERRORS = {
    "backward through the graph a second time": "freed",
    "modified by an inplace operation": "stale",
    "does not require grad": "no-grad",
}
Tensors = list[torch.Tensor | None]


@dataclass(frozen=True)
class Run:
    outcome: str  # "runs", "freed", "stale", "no-grad" or "other"
    error: str
    steps: list[Tensors]  # the gradients that each step took
    weights: Tensors  # at the end; these show hand-written updates too

    @property
    def has_broken_graph(self) -> bool:
        return self.outcome in ("freed", "stale")

    def trains_like(self, other: "Run") -> bool:
        ours, theirs = [*self.steps, self.weights], [*other.steps, other.weights]
        return (
            self.outcome == other.outcome
            and list(map(len, ours)) == list(map(len, theirs))
            and all(all(map(_is_same, a, b)) for a, b in zip(ours, theirs, strict=True))
        )


def run(source: str, vendor: str = "") -> Run:
    """`vendor` is the code of a module of that name."""
    if "DistributedDataParallel" in source + vendor and not dist.is_initialized():
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    if "torch.compile" in source + vendor:
        torch.compiler.reset()
    library = ModuleType("vendor")
    exec(vendor, vars(library))
    steps: list[Tensors] = []
    weights: Tensors = []

    def record(optimizer, args, kwargs):
        taken = [p.grad for group in optimizer.param_groups for p in group["params"]]
        steps.append([None if grad is None else grad.detach().clone() for grad in taken])

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with (
            register_optimizer_step_pre_hook(record),
            register_module_parameter_registration_hook(lambda _, __, p: weights.append(p)),
            torch.random.fork_rng(devices=[]),
            warnings.catch_warnings(action="ignore"),
        ):
            torch.default_generator.manual_seed(0)
            sys.modules["vendor"] = library
            exec(compile(source, "<generated>", "exec"), {"__name__": "__main__"})
    except Exception as error:
        outcome = next((kind for text, kind in _ERRORS.items() if text in str(error)), "other")
        return Run(outcome, f"{type(error).__name__}: {error}".splitlines()[0], steps, weights)
    finally:
        torch.set_num_threads(threads)
        sys.modules.pop("vendor", None)
    return Run("runs", "", steps, weights)


def warm_up() -> None:
    """Load what optimizers import late, then spare the collector from walking all of torch."""
    torch.optim.SGD([torch.zeros(1, requires_grad=True)]).step()
    gc.freeze()


def _is_same(a: torch.Tensor | None, b: torch.Tensor | None) -> bool:
    if a is None or b is None:
        return a is b
    if torch.nn.parameter.is_lazy(a) or torch.nn.parameter.is_lazy(b):  # its layer never ran
        return type(a) is type(b)
    return torch.allclose(a, b, rtol=1e-5, atol=1e-7, equal_nan=True)
