"""Sets the probe up in one process."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from . import errors, seeds, sources
from .imports import after_import
from .journal import Journal


def start(folder: str) -> None:
    plan = json.loads(Path(folder, "plan.json").read_bytes())
    journal = Journal(plan["journal"])
    journal.write("start")
    sources.serve(plan["sources"], plan["marker"], journal)
    errors.watch(journal)
    seeds.sow()

    def instrument(torch: Any) -> None:
        from .hooks import install
        from .recorder import Recorder

        with journal.guard():
            install(torch, Recorder(torch, journal, plan["steps"]))

    after_import("torch", instrument)
