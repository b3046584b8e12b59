"""The time and the memory that a command takes. Memory needs Linux."""

import os
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

_SAMPLE_SECONDS = 0.01


class BadRun(Exception):
    """The command did not do its work, so its time would mean nothing."""


@dataclass(frozen=True)
class Command:
    label: str
    arguments: Sequence[str]
    folder: Path
    proof: Callable[[bytes], bool] = lambda output: True  # that the work was done


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float | None


def side_by_side(commands: Sequence[Command], runs: int, timeout: float) -> list[Cost]:
    """Median times. The commands take turns, so that a busy spell slows all of them."""
    # Sampling memory takes time from the command, so it has a run of its own. That run comes
    # first, and so no timed one pays for reading the disk.
    memory = [peak_megabytes(command, timeout) for command in commands]
    rounds = [[seconds(command, timeout) for command in commands] for _ in range(runs)]
    medians = map(statistics.median, zip(*rounds, strict=True))
    return [Cost(*pair) for pair in zip(medians, memory, strict=True)]


def seconds(command: Command, timeout: float) -> float:
    with _running(command, timeout) as process:
        start = time.perf_counter()
        process.wait()
        return time.perf_counter() - start


def peak_megabytes(command: Command, timeout: float) -> float | None:
    """The highest sampled sum over the command and its descendants; shared pages count once."""
    peak = 0
    with _running(command, timeout) as process:
        while process.poll() is None:
            peak = max(peak, sum(map(_proportional_bytes, _session(process.pid))))
            time.sleep(_SAMPLE_SECONDS)
    return peak / 1e6 if peak else None


def _session(leader: int) -> Iterator[Path]:
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if os.getsid(int(entry.name)) == leader:
                yield entry


def _proportional_bytes(entry: Path) -> int:
    with suppress(OSError):  # it may have just ended
        for line in (entry / "smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024
    return 0


@contextmanager
def _running(command: Command, timeout: float) -> Iterator[subprocess.Popen]:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command.arguments,
            cwd=command.folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        # A timer, because `wait(timeout)` polls and would round times up by as much as 50 ms.
        timer = threading.Timer(timeout, _stop, [process])
        timer.start()
        try:
            yield process
        finally:
            timer.cancel()
            _stop(process)
            process.wait()
        output.seek(0)
        errors.seek(0)
        complaint = errors.read().decode(errors="replace")
        if process.returncode == -signal.SIGKILL:
            raise BadRun(f"{command.label} was killed; the limit is {timeout:g} s")
        if process.returncode not in (0, 1) or "Traceback (most recent call last)" in complaint:
            raise BadRun(f"{command.label} failed ({process.returncode}): {complaint[-1000:]}")
        if not command.proof(output.read()):
            raise BadRun(f"{command.label} did not print what its input calls for")


def _stop(process: subprocess.Popen) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
