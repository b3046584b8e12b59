"""Runs a case's `train.py` under real PyTorch, and records what its training does."""

import importlib
import io
import multiprocessing
import os
import random
import runpy
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field

import numpy as np
import torch
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.utils._python_dispatch import TorchDispatchMode

_FRAMEWORKS = ("accelerate", "lightning")
_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "mv", "convolution", "convolution_backward"}
_PATIENCE = 300  # against a repair that never ends


@dataclass
class Training:
    steps: list = field(default_factory=list)  # for each, the gradient of each parameter
    weights: list = field(default_factory=list)  # at the end; they show hand-written updates too
    printed: str = ""
    error: str | None = None
    products: int = 0  # forward and backward
    retained: int = 0

    def difference(self, other):
        """None if both trained alike."""
        if self.error != other.error:
            return f"raised {self.error}, not {other.error}"
        if len(self.steps) != len(other.steps):
            return f"made {len(self.steps)} steps, not {len(other.steps)}"
        for number, pair in enumerate(zip(self.steps, other.steps, strict=True), 1):
            if not _agree(*pair):
                return f"has other gradients at step {number}"
        if not _agree(self.weights, other.weights):
            return "ends with other weights"
        if self.printed != other.printed:
            return f"printed {self.printed!r}, not {other.printed!r}"
        return None


def _agree(ours, theirs):
    def same(a, b):
        if a is None or b is None:
            return a is b
        return a.shape == b.shape and np.allclose(a, b, rtol=1e-4, atol=1e-6)

    return len(ours) == len(theirs) and all(map(same, ours, theirs))


def observe(folder):
    """Call this in a worker. It keeps the slow imports, and forks so that each run starts clean."""
    code = b"".join(path.read_bytes() for path in folder.rglob("*.py"))
    for name in _FRAMEWORKS:
        if name.encode() in code:
            importlib.import_module(name)
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(_train(folder)))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(_PATIENCE) else Training(error="never ended")
    finally:
        child.kill()
        child.join()


def _train(folder):
    training, parameters, printed = Training(), [], io.StringIO()
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    sys.argv, sys.dont_write_bytecode = ["train.py"], True
    torch.set_num_threads(1)
    for seed in (random.seed, np.random.seed, torch.manual_seed):
        seed(0)

    def on_step(optimizer, *_):
        held = [weight for group in optimizer.param_groups for weight in group["params"]]
        training.steps.append([_numbers(weight.grad) for weight in held])

    register_optimizer_step_pre_hook(on_step)
    register_module_parameter_registration_hook(lambda _, __, weight: parameters.append(weight))
    _count_retained(training)
    with redirect_stdout(printed), redirect_stderr(io.StringIO()), _ProductCounter(training):
        try:
            runpy.run_path("train.py", run_name="__main__")
        except Exception as error:
            training.error = f"{type(error).__name__}: {error}"
    training.weights = [_numbers(p) for p in parameters if not torch.nn.parameter.is_lazy(p)]
    training.printed = printed.getvalue()
    return training


def _numbers(tensor):
    return None if tensor is None else np.array(tensor.detach().to_dense().tolist())


def _count_retained(training):
    run_backward = torch.autograd._engine_run_backward

    def counting(roots, gradients, retain_graph, create_graph, *arguments, **keywords):
        training.retained += bool(retain_graph and not create_graph)
        return run_backward(roots, gradients, retain_graph, create_graph, *arguments, **keywords)

    torch.autograd._engine_run_backward = counting


class _ProductCounter(TorchDispatchMode):
    def __init__(self, training):
        super().__init__()
        self._training = training

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        self._training.products += operation.overloadpacket.__name__ in _PRODUCTS
        return operation(*arguments, **(keywords or {}))
