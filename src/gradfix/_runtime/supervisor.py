"""Runs one command, and ends every process that it started.

    supervisor.py FOLDER

This is a process of its own so that it outlives a gradfix that is killed. Its first line of input
is the command and its environment, as JSON. The end of its input tells it to stop. It puts back the
files that the command has changed, and answers with one JSON object or, if nobody is left to read
that, removes FOLDER.
"""

from __future__ import annotations

import ctypes
import json
import os
import runpy
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_TAIL = 8192
_INTERVAL = 0.05
_TRACKER = b"from multiprocessing.resource_tracker import main"
_BETWEEN_CHECKS = 0.2
_GRACE = 2.0
_PATIENCE = 60.0  # for a process stuck in the kernel, which dies when it comes out


def main(folder: str) -> None:
    order = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "linux":  # orphans then fall to this process, even from another session
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        answer = _run(order, folder)
    finally:
        undo = runpy.run_path(str(Path(__file__).with_name("undo.py")))
        files = undo["put_back"](Path(order["undo"]))
    answer["files"] = files
    try:
        with open(sys.stdout.fileno(), "w", closefd=False) as output:
            json.dump(answer, output)
    except BrokenPipeError:
        shutil.rmtree(folder, ignore_errors=True)


def _run(order: dict[str, Any], folder: str) -> dict[str, object]:
    try:
        child = subprocess.Popen(
            order["command"],
            cwd=order["directory"],
            env=order["environment"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        return {"refusal": getattr(error, "strerror", None) or str(error)}
    try:
        return _attend(child, folder)
    finally:
        _end_all(child.pid)


def _attend(child: subprocess.Popen[bytes], folder: str) -> dict[str, object]:
    """Its exit status, unless it was stopped, and the end of its output."""
    assert child.stdout is not None
    orders, output = sys.stdin.fileno(), child.stdout.fileno()
    watched, tail = [orders, output], b""
    due, is_dropped = 0.0, False
    while True:
        status = child.poll()
        ready = select.select(watched, [], [], _INTERVAL if status is None else 0)[0]
        if output in ready:
            data = os.read(output, 1 << 20)
            tail = (tail + data)[-_TAIL:]
            if not data:
                watched.remove(output)
        if sys.platform == "linux" and time.monotonic() > due:
            suspects = [pid for pid in _descendants() if _lacks_probe(pid, folder)]
            # The list of mappings breaks off if its process ends while it is read: so ask again.
            is_dropped = any(_lacks_probe(pid, folder) for pid in suspects)
            due = time.monotonic() + _BETWEEN_CHECKS
        if status is not None or orders in ready or is_dropped:
            output_text = tail.decode(errors="replace")
            return {"status": status, "output": output_text, "is_dropped": is_dropped}


def _lacks_probe(pid: int, folder: str) -> bool:
    """Whether it is loading torch unwatched. Then nothing would protect the user's files."""
    try:
        maps = Path(f"/proc/{pid}/maps").read_bytes()
    except OSError:
        return False
    return b"libtorch_python" in maps and os.fsencode(folder) not in maps


def _end_all(group: int) -> None:
    """SIGKILL, since a program that is asked to stop may save its half-trained model."""
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    # Python's resource tracker removes the semaphores of the others once they are dead, and ends.
    deadline = time.monotonic() + _GRACE
    while True:
        spared = _TRACKER if time.monotonic() < deadline else None
        left = [
            pid
            for pid, command in _descendants().items()
            if (spared and spared in command) or _kill(pid)
        ]
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not left or time.monotonic() > deadline + _PATIENCE:
            break
        time.sleep(_INTERVAL / 5)
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def _kill(pid: int) -> bool:
    try:
        os.kill(pid, signal.SIGKILL)
    except OSError:
        return False
    return True


def _descendants() -> dict[int, bytes]:
    """Each with its command line."""
    children: dict[int, list[tuple[int, bytes]]] = {}
    for pid, parent, command in _processes():
        children.setdefault(parent, []).append((pid, command))
    found = children.pop(os.getpid(), [])
    for pid, _ in found:
        found.extend(children.pop(pid, ()))
    return dict(found)


def _processes() -> Iterator[tuple[int, int, bytes]]:
    if sys.platform == "linux":
        for folder in Path("/proc").iterdir():
            if folder.name.isdecimal():
                with suppress(OSError, IndexError):
                    fields = (folder / "stat").read_bytes().rpartition(b")")[2].split()
                    yield int(folder.name), int(fields[1]), (folder / "cmdline").read_bytes()
    else:
        yield from _listed_by_ps()


def _listed_by_ps() -> Iterator[tuple[int, int, bytes]]:
    command = ["/bin/ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "args="]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as ps:
        lines = ps.communicate()[0].splitlines()
    for pid, parent, *words in map(bytes.split, lines):
        if int(pid) != ps.pid:
            yield int(pid), int(parent), b" ".join(words)


if __name__ == "__main__":
    main(sys.argv[1])
