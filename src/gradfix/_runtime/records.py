"""Reads the probe's journal while it grows, and sums it up as a run."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any

from gradfix._runtime.run import Digest, Ending, Failure, Frame, Leaf, Line, Run, Step

_MESSAGE_LENGTH = 400
_OWN_FRAME = re.compile(r'(?m)^  File "(?:<frozen runpy>|.*/_gradfix_probe/).*\n(?:    .*\n)*')
_SIGHTINGS = ("loaded", "value", "varies", "stack", "leak", "pile", "unfed")
_PRESENT = Digest(0, 0.0, ())  # in a run that takes no digests


@dataclass
class _Process:
    """One that has begun a backward or a step."""

    name: str
    steps: list[Step] = field(default_factory=list)
    by_hand: list[Step] = field(default_factory=list)
    side_updates: list[Step] = field(default_factory=list)
    raised: Failure | None = None  # in its latest backward, and perhaps caught
    backwards: int = 0
    is_halted: bool = False


class Records:
    def __init__(self, journal: IO[bytes], directory: Path) -> None:
        self._journal, self._directory = journal, directory.resolve()
        self._rest = b""
        self._processes: dict[int, _Process] = {}
        self._names: Counter[str] = Counter()
        self._uncaught: dict[int, Failure] = {}
        self._seconds: list[float] = []
        self._marks: dict[int, tuple[int, int]] = {}  # the steps and backward calls before each
        self._memory = {"memory": 0, "gpu_memory": 0}
        self._is_probed = self._has_enough = False
        self._trouble: str | None = None
        self._raised: set[Frame] = set()
        self._sightings: list[dict[str, Any]] = []

    @property
    def steps_so_far(self) -> int:
        return max((len(p.steps or p.by_hand) for p in self._processes.values()), default=0)

    def poll(self) -> bool:
        """Whether a process has made its steps, and none that is alive is still on its way."""
        self._read()
        halted = {pid for pid, process in self._processes.items() if process.is_halted}
        others = self._processes.keys() - halted
        self._has_enough = bool(halted) and not any(map(_is_alive, others))
        return self._has_enough

    def _read(self) -> None:
        *lines, self._rest = (self._rest + self._journal.read()).split(b"\n")
        for line in lines:
            try:
                self._take(json.loads(line))
            except (ValueError, KeyError):
                self._trouble = self._trouble or "its record is damaged; is the disk full?"

    def conclude(self, answer: Mapping[str, Any]) -> Run:
        """`answer` is the supervisor's. Its status is None if the command was stopped."""
        status, files = answer["status"], answer["files"]
        output = _OWN_FRAME.sub("", answer["output"])
        self._read()
        processes = sorted(self._processes.values(), key=lambda process: process.name)
        failure = self._failure(status, output)
        if failure:
            ending = Ending.FAILED
        elif status is not None:
            ending = Ending.FINISHED
        else:
            ending = Ending.STEPS if self._has_enough else Ending.TIMEOUT
        steps = [step for process in processes for step in process.steps or process.by_hand]
        has_optimizer = any(process.steps for process in processes)
        return Run(
            ending=ending,
            failure=failure,
            steps=tuple(sorted(steps, key=lambda step: step.number)),
            side_updates=tuple(step for p in processes if p.steps for step in p.side_updates),
            backward_seconds=tuple(self._seconds),
            memory=self._memory["memory"],
            gpu_memory=self._memory["gpu_memory"],
            marks={mark: made[0 if has_optimizer else 1] for mark, made in self._marks.items()},
            is_probed=self._is_probed and not answer["is_dropped"],
            output=output,
            raised_at=frozenset(self._raised),
            restored=tuple(map(self._relative, files["restored"])),
            removed=tuple(map(self._relative, files["removed"])),
            sightings=self._own_sightings(processes),
            trouble=self._trouble,
        )

    def _own_sightings(self, processes: list[_Process]) -> list[dict[str, Any]]:
        """Those of the first process that trains come first."""
        first = next((pid for pid, p in self._processes.items() if [p] == processes[:1]), None)
        return sorted(self._sightings, key=lambda record: record["pid"] != first)

    def _take(self, record: dict[str, Any]) -> None:
        pid = record["pid"]
        for key, peak in self._memory.items():
            self._memory[key] = max(peak, record.get(key, 0))
        match record["event"]:
            case "start":
                self._is_probed = True
            case event if event in _SIGHTINGS:
                self._sightings.append(record)
            case "trouble":
                self._trouble = self._trouble or record["message"]
            case "mark":
                own = self._processes.get(pid) or _Process("")
                self._marks.setdefault(record["number"], (len(own.steps), own.backwards))
            case "uncaught":
                self._uncaught[pid] = self._error(record)
            case "begin":
                name = record["name"]
                self._names[name] += 1
                again = f" ({self._names[name]})" if self._names[name] > 1 else ""
                self._processes[pid] = _Process(name + again)
            case _:
                self._take_training(self._processes[pid], record)

    def _take_training(self, process: _Process, record: dict[str, Any]) -> None:
        match record["event"]:
            case "backward":
                process.raised = None
                process.backwards += 1
                self._seconds.append(record["seconds"])
            case "raised":
                process.raised = self._error(record)
                self._raised.update(process.raised.stack[:1])
            case "limit":
                process.is_halted = True
            case "step":
                step = Step(
                    process=process.name,
                    number=len(process.steps) + 1,
                    place=self._line(record["place"]),
                    optimizer=record["optimizer"],
                    instance=record["number"],
                    gradients=tuple(
                        _digest(entry) if entry else None for entry in record["gradients"]
                    ),
                    replicated=tuple(record["replicated"]),
                )
                process.steps.append(step)
            case "leaves":
                leaves = [
                    Leaf(leaf["name"], _digest(leaf["digest"]), leaf["updated"])
                    for leaf in record["leaves"]
                ]
                step = Step(
                    process=process.name,
                    number=len(process.by_hand) + 1,
                    place=self._line(record["place"]),
                    leaves=tuple(sorted(leaves, key=lambda leaf: leaf.name)),
                )
                process.by_hand.append(step)
                if any(leaf.updated for leaf in leaves):
                    process.side_updates.append(replace(step, number=max(1, len(process.steps))))

    def _failure(self, status: int | None, output: str) -> Failure | None:
        for pid, process in self._processes.items():
            # An error in the last backward counts even if the program caught it, and went home.
            if not process.is_halted and (failure := self._uncaught.get(pid) or process.raised):
                is_same = process.raised and process.raised.message == failure.message
                return process.raised if is_same else failure
        if not status:
            return None
        if self._uncaught:
            return next(iter(self._uncaught.values()))
        cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
        last = output.strip().splitlines()[-1:]
        return Failure(None, _shortened(", after printing: ".join([cause, *last])))

    def _error(self, record: dict[str, Any]) -> Failure:
        lines = record["message"].strip().splitlines()
        # An error from a worker holds that worker's traceback, with the cause at the end.
        message = " ... ".join([*lines[:1], *lines[1:][-1:]])
        stack = tuple(Frame(Path(path), line, name) for path, line, name in record["stack"])
        place = self._line(record["place"])
        return Failure(record["kind"], _shortened(message), place, stack, record.get("story"))

    def _line(self, place: dict[str, Any] | None) -> Line | None:
        if place is None:
            return None
        return Line(self._relative(place["path"]), place["line"], place["function"], place["code"])

    def _relative(self, name: str) -> str:
        path = Path(name)
        is_inside = path.is_relative_to(self._directory)
        return (path.relative_to(self._directory) if is_inside else path).as_posix()


def _digest(entry: Any) -> Digest:
    if entry is True:
        return _PRESENT
    return Digest(entry["checksum"], entry["norm"], tuple(entry["sketch"]))


def _shortened(text: str) -> str:
    return text if len(text) <= _MESSAGE_LENGTH else text[:_MESSAGE_LENGTH] + "..."


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
