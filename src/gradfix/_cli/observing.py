"""`--run`, as the terminal shows it."""

import os
from collections.abc import Callable
from pathlib import Path

from gradfix._cli.console import Console
from gradfix._cli.progress import StatusLine
from gradfix._engine.options import Options
from gradfix._results import Result
from gradfix._runtime.account import render_account
from gradfix._runtime.gate import Gate
from gradfix._runtime.launch import Program
from gradfix._runtime.repair import Repairer


class Observer:
    def __init__(self, gate: Gate, read: Callable[[Options], Result]) -> None:
        self._console = Console.err()
        self._line, self._stage, self._limit = StatusLine(self._console), "", gate.steps
        program = Program(
            gate.command, Path.cwd(), gate.steps, gate.timeout, dict(os.environ), self._show_steps
        )
        self._repairer = Repairer(program, read, self._begin)

    def analyse(self, options: Options) -> Result:
        try:
            repair = self._repairer.repair(options)
        finally:
            self._line.erase()
        self._console.print(render_account(repair, self._console.style))
        return repair.result

    def _begin(self, stage: str) -> None:
        self._stage = stage
        self._line.show(stage)

    def _show_steps(self, count: int) -> None:
        self._line.show(f"{self._stage} {count}/{self._limit} steps")
