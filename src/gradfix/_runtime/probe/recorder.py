"""Writes down backward passes and steps, and halts the process when there are enough."""

from __future__ import annotations

import atexit
import multiprocessing
import os
import resource
import sys
import time
import weakref
from typing import Any

from .digests import Digester
from .errors import describe
from .journal import Journal
from .leaves import Leaves
from .places import calling_place, own_stack
from .watch import Watch, parameters


class Recorder:
    def __init__(
        self, torch: Any, journal: Journal, limit: int, watch: Watch | None, *, digests: bool
    ) -> None:
        """Without `digests`, a step tells only which weights have a gradient."""
        self._torch, self._journal, self._limit = torch, journal, limit
        self._watch, self._digests = watch, digests
        self.replicas: weakref.WeakSet[Any] = weakref.WeakSet()
        self._digester = Digester(torch)
        self._optimizers = 0
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._settle)

    def _reset(self) -> None:
        self._leaves = Leaves(self._digester)
        self._has_begun = False
        self._steps = self._backwards = self._updates = 0
        self._unsettled: dict[str, object] | None = None

    def count_optimizer(self, optimizer: Any) -> int:
        self._optimizers += 1
        if self._watch:
            with self._journal.guard():
                self._watch.adopt(optimizer, self._optimizers)
        return self._optimizers

    def before_backward(self) -> None:
        self._begin()
        self._settle()
        is_by_hand = not self._steps and (self._updates or not self._optimizers)
        if is_by_hand and self._backwards >= self._limit:
            self._halt()
        if self._watch:
            with self._journal.guard():
                self._watch.before_pass()

    @property
    def _follows_leaves(self) -> bool:
        return self._digests or not self._steps

    def reach(self, roots: list[Any]) -> None:
        if self._follows_leaves:
            with self._journal.guard():
                self._leaves.discover(roots)

    def note_graph(self, roots: list[Any], *, accumulates: bool, retains: bool) -> None:
        if self._watch:
            with self._journal.guard():
                self._watch.after_pass(roots, accumulates=accumulates, retains=retains)

    def after_backward(self, seconds: float, returned: tuple[Any, Any] | None) -> None:
        """`returned` has the inputs and the results of `autograd.grad`."""
        self._backwards += 1
        with self._journal.guard():
            self._journal.write("backward", seconds=seconds, **self._memory())
            if not self._follows_leaves:
                return
            if self._backwards > self._limit and not self._steps:
                return  # a long accumulation, towards an optimizer's first step
            if returned is None:
                self._leaves.note_accumulated()
            else:
                self._leaves.note_returned(*returned)
            self._unsettled = {"place": calling_place()}
        if multiprocessing.current_process().name != "MainProcess" and self._backwards == 1:
            sys.modules["multiprocessing.util"].Finalize(None, self._settle, exitpriority=0)

    def backward_failed(self, error: Exception, roots: list[Any]) -> None:
        with self._journal.guard():
            story = self._watch and self._watch.autopsy(roots)
            self._journal.write("raised", **{**describe(error), "stack": own_stack()}, story=story)

    def gradients(self, optimizer: Any) -> list[object]:
        if not self._digests:
            return [parameter.grad is not None for parameter in parameters(optimizer)]
        digests: list[object] = []
        with self._journal.guard():
            digests += [self._digester.digest(p.grad) for p in parameters(optimizer)]
        return digests

    def _replicated(self, optimizer: Any) -> list[int]:
        """The positions of the weights whose gradients DDP is to average over all ranks."""
        shared = {
            id(weight)
            for replica in self.replicas
            if not getattr(replica, "_comm_hooks", None)
            and replica.process_group.size() == self._torch.distributed.get_world_size()
            for name, weight in replica.module.named_parameters()
            if name not in replica.parameters_to_ignore
        }
        return [i for i, weight in enumerate(parameters(optimizer)) if id(weight) in shared]

    def after_step(self, optimizer: Any, number: int, gradients: list[object]) -> None:
        self._begin()
        self._steps += 1
        with self._journal.guard():
            if self._digests:
                self._leaves.give_to_optimizer(parameters(optimizer))
            if self._watch:
                self._watch.after_step(optimizer, number, gradients)
            self._journal.write(
                "step",
                optimizer=type(optimizer).__name__,
                number=number,
                gradients=gradients,
                replicated=self._replicated(optimizer) if self._digests and self.replicas else [],
                place=calling_place(),
                **self._memory(),
            )
        if self._steps >= self._limit:
            self._settle()
            self._halt()

    def clock(self) -> float:
        if self._torch.cuda.is_initialized():
            self._torch.cuda.synchronize()
        return time.perf_counter()

    def _begin(self) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        distributed = self._torch.distributed
        rank = os.environ.get("RANK", "")
        if distributed.is_available() and distributed.is_initialized():
            rank = str(distributed.get_rank())
        name = f"rank {rank}" if rank else multiprocessing.current_process().name
        self._journal.write("begin", name=name)

    def _settle(self) -> None:
        fields, self._unsettled = self._unsettled, None
        if fields is not None:
            with self._journal.guard():
                leaves = self._leaves.settle()
                is_update = any(leaf["updated"] for leaf in leaves)
                self._updates += is_update
                if is_update or not self._steps:
                    self._journal.write("leaves", leaves=leaves, **fields)

    def _memory(self) -> dict[str, int]:
        unit = 1 if sys.platform == "darwin" else 1024
        cuda = self._torch.cuda
        return {
            "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit,
            "gpu_memory": cuda.max_memory_allocated() if cuda.is_initialized() else 0,
        }

    def _halt(self) -> None:
        """Wait to be killed: an exit would set off the program's own saving and next stages."""
        self._journal.write("limit")
        while True:
            time.sleep(60)
