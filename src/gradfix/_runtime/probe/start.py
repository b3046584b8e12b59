"""Sets the probe up in one process."""

from __future__ import annotations

import ctypes
import json
import mmap
from pathlib import Path
from typing import Any

from . import cells, errors, files, seeds, sources
from .imports import after_import
from .journal import Journal
from .observer import Observer


def start(folder: str) -> None:
    with Path(folder, "plan.json").open("rb") as file:
        plan = json.load(file)
        sign = mmap.mmap(file.fileno(), 1, access=mmap.ACCESS_READ)
    # The supervisor sees by this mapping that a process has the probe, so it must outlast Python.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(sign))
    journal = Journal(plan["journal"])
    files.protect(plan["undo"], plan["spared"])
    journal.write("start")
    observer = Observer(journal) if plan["observed"] else None
    sources.serve(plan["sources"], plan["observed"], plan["marker"], journal)
    cells.serve(plan["cells"])
    errors.watch(journal)
    seeds.sow()

    def instrument(torch: Any) -> None:
        from .hooks import install
        from .recorder import Recorder
        from .watch import Watch

        with journal.guard():
            watch = Watch(journal, observer.graphs) if observer else None
            if observer:
                observer.meet(torch)
            install(torch, Recorder(torch, journal, plan["steps"], watch, digests=plan["digests"]))

    after_import("torch", instrument)
