"""Wraps torch's backward passes and optimizer steps. Torch's own hooks need version 2."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from typing import Any

from .recorder import Recorder


def install(torch: Any, recorder: Recorder) -> None:
    passes, steps = _Passes(torch, recorder), _Steps(recorder)
    torch.autograd.backward = passes.wrap(torch.autograd.backward, "tensors")
    torch.autograd.grad = passes.wrap(torch.autograd.grad, "outputs")
    initialise = torch.optim.Optimizer.__init__

    @functools.wraps(initialise)
    def __init__(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        initialise(optimizer, *args, **kwargs)
        steps.adopt(optimizer)

    torch.optim.Optimizer.__init__ = __init__
    parallel = torch.nn.parallel.DistributedDataParallel
    replicate = parallel.__init__

    @functools.wraps(replicate)
    def note_replica(replica: Any, *args: Any, **kwargs: Any) -> None:
        replicate(replica, *args, **kwargs)
        recorder.replicas.add(replica)

    parallel.__init__ = note_replica


class _Passes:
    def __init__(self, torch: Any, recorder: Recorder) -> None:
        self._torch, self._recorder = torch, recorder
        self._depth = 0  # not by thread: a checkpoint's inner backward runs on the device's own

    def wrap(self, function: Callable[..., Any], first: str) -> Callable[..., Any]:
        accumulates = first == "tensors"

        @functools.wraps(function)
        def run(*args: Any, **kwargs: Any) -> Any:
            if len(args) == 1 and not accumulates and "inputs" in kwargs:
                args = (*args, kwargs.pop("inputs"))
            elif not args and first in kwargs and (accumulates or "inputs" in kwargs):
                return run(kwargs.pop(first), **kwargs)
            # An iterator can be read only once, and torch must still get its items.
            args = tuple(list(a) if hasattr(a, "__next__") else a for a in args)
            roots = self._listed(args[0]) if args else []
            if not roots or self._is_tracing(roots[0]):
                return function(*args, **kwargs)
            if self._depth:
                if accumulates:
                    self._recorder.reach(roots)
                return function(*args, **kwargs)
            self._recorder.before_backward()
            if accumulates:
                self._recorder.reach(roots)
            result, seconds = self._timed(function, roots, args, kwargs)
            flags = args[2:4] if accumulates else args[3:5]
            retains = any(flags) or any(kwargs.get(key) for key in ("retain_graph", "create_graph"))
            self._recorder.note_graph(roots, accumulates=accumulates, retains=retains)
            returned = None if accumulates else (self._listed(args[1]), self._listed(result))
            self._recorder.after_backward(seconds, returned)
            return result

        return run

    def _timed(
        self, function: Callable[..., Any], roots: list[Any], args: Any, kwargs: Any
    ) -> tuple[Any, float]:
        self._depth += 1
        start = self._recorder.clock()
        try:
            return function(*args, **kwargs), self._recorder.clock() - start
        except Exception as error:
            self._recorder.backward_failed(error, roots)
            raise
        finally:
            self._depth -= 1

    def _listed(self, value: Any) -> list[Any]:
        if isinstance(value, dict):
            return list(value.values())
        is_one = isinstance(value, self._torch.Tensor) or hasattr(value, "output_nr")
        return list(value) if hasattr(value, "__iter__") and not is_one else [value]

    def _is_tracing(self, root: Any) -> bool:
        """Compilers and `torch.func` differentiate stand-ins that hold no numbers."""
        is_transformed = getattr(self._torch._C, "_are_functorch_transforms_active", bool)
        is_fake = type(root).__name__ in ("FakeTensor", "FunctionalTensor")
        return bool(is_fake or getattr(root, "is_meta", False) or is_transformed())


class _Steps(threading.local):
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._is_stepping = False

    def adopt(self, optimizer: Any) -> None:
        optimizer._gradfix_number = self._recorder.count_optimizer(optimizer)
        kind = type(optimizer)
        if getattr(kind.step, "_gradfix_wraps", None) is not getattr(kind.step, "__wrapped__", 0):
            kind.step = self._wrap(kind.step)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
            # A subclass or a wrapper passes its step on; a fused step skips itself on overflow.
            if self._is_stepping or bool(getattr(optimizer, "found_inf", False)):
                return function(optimizer, *args, **kwargs)
            return self._record(function, optimizer, list(args), kwargs)

        vars(step)["_gradfix_wraps"] = function
        return step

    def _record(
        self, function: Callable[..., Any], optimizer: Any, args: list[Any], kwargs: Any
    ) -> Any:
        closure = args[0] if args else kwargs.get("closure")
        gradients: list[object] = []
        evaluations = 0

        def evaluate(*inner: Any, **named: Any) -> Any:
            nonlocal evaluations
            self._is_stepping = False
            try:
                loss = closure(*inner, **named)
            finally:
                self._is_stepping = True
            evaluations += 1
            if evaluations == 1:
                gradients.extend(self._recorder.gradients(optimizer))
            return loss

        if not callable(closure):
            gradients.extend(self._recorder.gradients(optimizer))
        elif args:
            args[0] = evaluate
        else:
            kwargs["closure"] = evaluate
        self._is_stepping = True
        try:
            result = function(optimizer, *args, **kwargs)
        finally:
            self._is_stepping = False
        if callable(closure) and evaluations != 1:  # the last depends on all between
            gradients.extend(self._recorder.gradients(optimizer))
        self._recorder.after_step(optimizer, getattr(optimizer, "_gradfix_number", 0), gradients)
        return result
