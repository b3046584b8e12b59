"""Time gradfix beside its peers, each run in a new process and with no cache.

Exits with 1 if a mark is missed or a command fails.
"""

import argparse
import compileall
import os
import platform
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from .measure import BadRun, side_by_side
from .rows import ROWS, Row, Setup


def _installed(package: str) -> Path | None:
    spec = find_spec(package)
    return Path(spec.origin).parent if spec and spec.origin else None


def _options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.benchmark", description=__doc__)
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="by default, all")
    add("--torch", type=Path, default=_installed("torch"), metavar="FOLDER", help="the package")
    add("--cache", type=Path, default=Path.home() / ".cache/gradfix/benchmark", metavar="FOLDER")
    add("--runs", type=int, default=3, metavar="N", help="timed, of each command (%(default)s)")
    add("--workers", type=int, metavar="N", help="passed to gradfix")
    add("--timeout", type=float, default=1800, metavar="SECONDS", help="for each run (%(default)s)")
    options = parser.parse_args(arguments)
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if "torch" in options.rows and not (options.torch and any(options.torch.rglob("*.py"))):
        parser.error("the row torch needs --torch, a folder with Python files")
    return options


def run_row(row: Row, runs: int, timeout: float) -> bool:
    try:
        costs = side_by_side(row.commands, runs, timeout)
    except BadRun as error:
        print(f"  FAILED {error}")
        return False
    for command, cost in zip(row.commands, costs, strict=True):
        memory = "?" if cost.megabytes is None else f"{cost.megabytes:.0f}"
        print(f"  {cost.seconds:7.2f} s {memory:>5} MB  {command.label}")
    marks = row.marks(*costs)
    for mark in marks:
        print(f"  {mark}")
    return all(mark.is_met for mark in marks)


def main(arguments: list[str] | None = None) -> int:
    options = _options(arguments)
    # pip compiles what it installs, as it did the peers, but not an editable install.
    compileall.compile_dir(_installed("gradfix"), quiet=1)
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, Python {platform.python_version()}; median of {options.runs}")
    missed = []
    with tempfile.TemporaryDirectory() as scratch:
        setup = Setup(Path(scratch), options.cache, options.torch, options.workers)
        for name in dict.fromkeys(options.rows):
            print(f"\n{name}", flush=True)
            if not run_row(ROWS[name](setup), options.runs, options.timeout):
                missed.append(name)
    print(f"\nMissed: {', '.join(missed)}" if missed else "\nAll marks met")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
