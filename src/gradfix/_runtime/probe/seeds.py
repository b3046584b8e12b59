"""Gives both runs the same random numbers. A seed that the program sets itself still wins."""

from __future__ import annotations

import os
import random
from typing import Any

from .imports import after_import


def sow() -> None:
    rank = os.environ.get("RANK", "")
    seed = int(rank) % 2**32 if rank.isdecimal() else 0
    entropy = random.Random(seed)
    random.seed(seed)

    def seed_child() -> None:  # `random` has just reseeded itself from the system
        entropy.seed(entropy.getrandbits(64))
        random.seed(entropy.getrandbits(64))

    def seed_numpy(module: Any) -> None:
        module.seed(seed)
        if hasattr(getattr(module, "bit_generator", None), "randbits"):
            module.bit_generator.randbits = entropy.getrandbits  # for a bare `default_rng()`

    def seed_torch(torch: Any) -> None:
        torch.manual_seed(seed)
        torch.backends.cudnn.deterministic = True

    os.register_at_fork(after_in_child=seed_child, after_in_parent=entropy.random)
    after_import("numpy.random", seed_numpy)
    after_import("torch", seed_torch)
