"""One run of the user's command, with the probe in it."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from select import select
from typing import IO, Any

from gradfix._results import GradfixError
from gradfix._runtime.marks import MARKER, Version
from gradfix._runtime.records import Records
from gradfix._runtime.run import Run

_HERE = Path(__file__).parent
_INTERVAL = 0.05


class CommandError(GradfixError):
    """The command cannot be started."""


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    directory: Path
    steps: int
    timeout: float
    environment: Mapping[str, str]
    on_steps: Callable[[int], None] = lambda count: None

    def run(
        self, version: Version, observed: Collection[Path] = (), *, digests: bool = True
    ) -> Run:
        """`observed` are the files in which to note values and graphs."""
        if os.name != "posix":
            raise GradfixError("running a program needs Linux or macOS; on Windows, use WSL")
        from gradfix._runtime.safekeeping import spared, undo_folder

        with (
            tempfile.TemporaryDirectory(prefix="gradfix-") as name,
            undo_folder(self.directory) as (undo, lock),
        ):
            folder = Path(name).resolve()
            plan = {
                "marker": MARKER,
                "steps": self.steps,
                "sources": {str(path): asdict(source) for path, source in version.sources.items()},
                "cells": version.cells,
                "observed": list(map(str, observed)),
                "digests": digests,
                "undo": str(undo),
                "spared": spared(self.environment, folder, self.directory),
            }
            with self._install(folder, plan).open("rb") as journal:
                records = Records(journal, self.directory)
                answer = self._supervise(folder, records, undo, lock)
                if "refusal" in answer:
                    raise CommandError(f"cannot run {self.command[0]}: {answer['refusal'].lower()}")
                return records.conclude(answer)

    def _install(self, folder: Path, plan: Mapping[str, object]) -> Path:
        probe = folder / "_gradfix_probe"
        shutil.copytree(_HERE / "probe", probe, ignore=shutil.ignore_patterns("__pycache__"))
        probe.chmod(0o700)  # the installed copy may be read-only
        (probe / "sitecustomize.py").rename(folder / "sitecustomize.py")
        journal = folder / "journal"
        journal.touch()
        (folder / "plan.json").write_text(json.dumps({**plan, "journal": str(journal)}))
        return journal

    def _supervise(self, folder: Path, records: Records, undo: Path, lock: int) -> Any:
        environment = {"PYTHONHASHSEED": "0", **self.environment, "PYTHONDONTWRITEBYTECODE": "1"}
        paths = [str(folder), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        order = {
            "command": list(self.command),
            "directory": str(self.directory),
            "environment": environment,
            "undo": str(undo),
        }
        with subprocess.Popen(
            [sys.executable, "-I", "-S", str(_HERE / "supervisor.py"), str(folder)],
            bufsize=0,
            env=self.environment,  # the command can read its parent's, so no more than its own
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            pass_fds=[lock],
        ) as supervisor:
            assert supervisor.stdin is not None and supervisor.stdout is not None
            try:
                _send(supervisor.stdin, json.dumps(order))
                self._wait(supervisor.stdout, records)
            finally:
                supervisor.stdin.close()
                answer = supervisor.stdout.read()
        if not answer:
            raise GradfixError("the run was ended from outside")
        return json.loads(answer)

    def _wait(self, answer: IO[bytes], records: Records) -> None:
        deadline = time.monotonic() + self.timeout
        while not select([answer], [], [], _INTERVAL)[0]:
            if records.poll() or time.monotonic() > deadline:
                return
            self.on_steps(records.steps_so_far)


def _send(pipe: IO[bytes], line: str) -> None:
    data = f"{line}\n".encode()
    with suppress(BrokenPipeError):
        while data:
            data = data[pipe.write(data) :]
