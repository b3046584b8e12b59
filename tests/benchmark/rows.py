"""The rows of the speed table: what each runs, and the marks that it must meet."""

import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import inputs, peers
from .marks import Mark
from .measure import Command, Cost

_FILES, _LOOPS = 20, 10  # enough that start-up does not hide the growth
_SLOW_PEERS = {"torchfix": (), "torch-preflight": ("check",)}


@dataclass(frozen=True)
class Setup:
    scratch: Path
    cache: Path
    torch: Path | None = None
    pytorch_gan: Path | None = None
    workers: int | None = None
    slow_peers: bool = False

    def gradfix(self, action: str, folder: Path, proof: Callable[[bytes], bool]) -> Command:
        workers = ["--workers", str(self.workers)] if self.workers else []
        arguments = [sys.executable, "-m", "gradfix", action, ".", *workers]
        return Command(f"gradfix {action} ({folder.name})", arguments, folder, proof)

    def peer(self, name: str, folder: Path, *arguments: str) -> Command:
        program = peers.program(name, self.cache)
        return Command(f"{name} {peers.PINS[name]}", [program, *arguments, "."], folder)

    def torch_linters(self, folder: Path) -> list[Command]:
        return [self.peer(name, folder, *arguments) for name, arguments in _SLOW_PEERS.items()]

    def copy(self, original: Path, name: str, inner: str = "") -> Path:
        """Only the `.py` files, with no settings, so that every tool reads the same."""
        for path in original.rglob("*.py"):
            copy = self.scratch / name / inner / path.relative_to(original)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
        return self.scratch / name

    def generated(self, name: str, sources: list[str], faults: int) -> Command:
        folder = inputs.write_project(self.scratch / name, sources)
        return self.gradfix("diff", folder, lambda patch: inputs.repairs(patch) == faults)


@dataclass(frozen=True)
class Row:
    commands: list[Command]
    marks: Callable[..., list[Mark]]  # takes the cost of each command


def _torch(setup: Setup) -> Row:
    folder = setup.copy(setup.torch, "torch", "torch")
    commands = [
        setup.gradfix("check", folder, lambda output: True),
        setup.peer("ruff", folder, "check", "--no-cache", "--isolated"),
        *(setup.torch_linters(folder) if setup.slow_peers else ()),
    ]

    def marks(own: Cost, ruff: Cost, *_: Cost) -> list[Mark]:
        return [
            Mark("time over ruff's", own.seconds / ruff.seconds, "x", 3),
            Mark("peak memory", own.megabytes, " MB", 500),
        ]

    return Row(commands, marks)


def _pytorch_gan(setup: Setup) -> Row:
    folder = setup.copy(setup.pytorch_gan, "pytorch-gan")

    def marks(own: Cost, *others: Cost) -> list[Mark]:
        return [
            Mark(f"speed over {name}'s", other.seconds / own.seconds, "x", 10, is_floor=True)
            for name, other in zip(_SLOW_PEERS, others, strict=True)
        ]

    return Row([setup.gradfix("diff", folder, bool), *setup.torch_linters(folder)], marks)


def _script(setup: Setup) -> Row:
    code = "import libcst, typer"
    commands = [
        setup.generated("script", [inputs.script()], 1),
        Command(code, [sys.executable, "-c", code], setup.scratch),
    ]
    return Row(commands, _ratio("time over the imports'", 2))


def _files(setup: Setup) -> Row:
    commands = [
        setup.generated(f"{count} files", [inputs.script(n) for n in range(count)], count)
        for count in (10 * _FILES, _FILES)
    ]
    return Row(commands, _ratio("time for 10x the files", 12))


def _loops(name: str, source: Callable[[int], str]) -> Callable[[Setup], Row]:
    def row(setup: Setup) -> Row:
        counts = (10 * _LOOPS, _LOOPS)
        commands = [setup.generated(f"{n} {name}", [source(n)], n) for n in counts]
        return Row(commands, _ratio(f"time for 10x the {name}", 12))

    return row


def _ratio(label: str, limit: float) -> Callable[[Cost, Cost], list[Mark]]:
    return lambda first, second: [Mark(label, first.seconds / second.seconds, "x", limit)]


ROWS = {
    "torch": _torch,
    "pytorch-gan": _pytorch_gan,
    "script": _script,
    "files": _files,
    "loops": _loops("top-level loops", inputs.top_level_loops),
    "functions": _loops("loops in functions", inputs.loops_in_functions),
}
