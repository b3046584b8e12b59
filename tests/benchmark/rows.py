"""The rows of the speed table: what each runs, and the marks that it must meet."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import inputs, peers
from .marks import Mark
from .measure import Command, Cost

_MEGABYTES = 600


@dataclass(frozen=True)
class Setup:
    scratch: Path
    cache: Path
    torch: Path | None = None
    workers: int | None = None

    def gradfix(self, action: str, folder: Path, proof: Callable[[bytes], bool]) -> Command:
        workers = ["--workers", str(self.workers)] if self.workers else []
        arguments = [sys.executable, "-m", "gradfix", action, ".", *workers]
        return Command(f"gradfix {action} ({folder.name})", arguments, folder, proof)

    def peer(self, name: str, folder: Path, *arguments: str) -> Command:
        program = peers.program(name, self.cache)
        return Command(f"{name} {peers.PINS[name]}", [program, *arguments, "."], folder)

    def copy(self, original: Path, name: str, inner: str = "") -> Path:
        """Only the `.py` files, with no settings, so that every tool reads the same."""
        for path in original.rglob("*.py"):
            copy = self.scratch / name / inner / path.relative_to(original)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        return self.scratch / name


@dataclass(frozen=True)
class Row:
    commands: list[Command]
    marks: Callable[..., list[Mark]]  # takes the cost of each command


def _torch(setup: Setup) -> Row:
    folder = setup.copy(setup.torch, "torch", "torch")
    commands = [
        setup.gradfix("check", folder, lambda output: True),
        setup.peer("ruff", folder, "check", "--no-cache", "--isolated"),
    ]
    return Row(commands, _marks("time over ruff's", 5))


def _tenfold(
    name: str,
    count: int,
    sources: Callable[[int], list[str]],
    repairs: Callable[[int], int] = lambda count: count,
    repair: bytes = b".detach()",
    suffix: str = ".py",
) -> Callable[[Setup], Row]:
    """A run counts only if its patch has so many lines with that repair."""

    def command(setup: Setup, n: int) -> Command:
        folder = inputs.write_project(setup.scratch / f"{n} {name}", sources(n), suffix)
        return setup.gradfix("diff", folder, lambda p: inputs.repairs(p, repair) == repairs(n))

    return lambda setup: Row(
        [command(setup, 10 * count), command(setup, count)], _marks(f"time for 10x the {name}", 12)
    )


def _heads(setup: Setup) -> Row:
    """Its repair needs the author's intent, so the proof is the report of the crash."""
    commands = []
    for count in (100, 10):
        folder = setup.scratch / f"{count} heads"
        inputs.write_project(folder, [inputs.heads_on_one_trunk(count)])
        commands.append(setup.gradfix("check", folder, lambda report: b"a second time" in report))
    return Row(commands, _marks("time for 10x the heads", 12))


def _marks(label: str, limit: float) -> Callable[[Cost, Cost], list[Mark]]:
    return lambda own, other: [
        Mark(label, own.seconds / other.seconds, "x", limit),
        Mark("peak memory", own.megabytes, " MB", _MEGABYTES),
    ]


_RETAIN = b"retain_graph=True"
ROWS = {
    "torch": _torch,
    "files": _tenfold("files", 20, lambda n: list(map(inputs.script, range(n)))),
    "loops": _tenfold("top-level loops", 10, lambda n: [inputs.top_level_loops(n)]),
    "functions": _tenfold("loops in functions", 10, lambda n: [inputs.loops_in_functions(n)]),
    "losses": _tenfold(
        "losses", 10, lambda n: [inputs.losses_on_one_graph(n)], lambda n: n - 1, _RETAIN
    ),
    "heads": _heads,
    "probes": _tenfold("probes", 10, lambda n: [inputs.probes_on_one_trunk(n)]),
    "flags": _tenfold("flags", 30, lambda n: [inputs.flags(n)], lambda n: 1),
    "fixes": _tenfold("fixes", 50, lambda n: [inputs.forward_calls(n)], repair=b"net(x)"),
    "notebook": _tenfold(
        "loops in a notebook", 10, lambda n: [inputs.notebook(n)], suffix=".ipynb"
    ),
    "large-notebook": _tenfold(
        "fixes in a 20 MB notebook", 5, lambda n: [inputs.notebook(n, 20)], suffix=".ipynb"
    ),
}
