"""`%load_ext gradfix`: explains an autograd error below the cell that raised it."""

from __future__ import annotations

import ast
import json
import re
import traceback
from collections.abc import Iterator
from typing import Any

from gradfix._engine.options import Options
from gradfix._engine.pipeline import run_source
from gradfix._report.changes import code_diffs
from gradfix._report.story import render_finding
from gradfix._report.style import Style
from gradfix._results import Finding, GradfixError, Place
from gradfix._rules.errors import causes_of, findings_for

_NAME = "In.ipynb"


class Explainer:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        history = shell.history_manager.input_hist_raw  # what ran before the extension was loaded
        self._cells: dict[int, str] = dict(enumerate(history[1:], 1))

    def after_cell(self, outcome: Any) -> None:
        number, error = outcome.execution_count, outcome.error_in_exec
        if number is None or outcome.error_before_exec:
            return
        self._cells[number] = outcome.info.raw_cell
        if error is not None:
            if causes_of(str(error)):
                print("\n".join(self._explanation(error, number)))
            self._cells[number] = _part_that_ran(outcome.info.raw_cell, error, self._shell)

    def _explanation(self, error: BaseException, number: int) -> Iterator[str]:
        causes, style = causes_of(str(error)), Style()
        lines = _lines_in_cells(error, self._shell)

        def is_named(place: Place) -> bool:
            return any(place.cell == c and place.line <= n <= place.end_line for c, n in lines)

        try:
            result = run_source(self._as_notebook(number), _NAME, Options(workers=1))
        except GradfixError as refusal:
            yield f"gradfix: {refusal}"
            return
        found = findings_for(result.findings, causes, is_named)
        for finding in found:
            yield from (_worded(line) for line in render_finding(finding, style, preview=False))
            yield from _diff(finding)
        if not found:
            yield "gradfix found no cause in these cells. These faults raise that error:"
            yield from (f"  {rule.code} {rule.name}: {rule.summary}" for rule in causes)

    def _as_notebook(self, last: int) -> bytes:
        """Each cell has the number of its run, so a cell that was run twice is there twice."""
        sources = (self._cells.get(number, "") for number in range(1, last + 1))
        cells = [{"cell_type": "code", "source": source} for source in sources]
        return json.dumps({"cells": cells}).encode()


def _lines_in_cells(error: BaseException, shell: Any) -> list[tuple[int, int]]:
    numbers = shell.compile._filename_map  # IPython has no public way from a file to its cell
    frames = traceback.walk_tb(error.__traceback__)
    return [
        (numbers[f.f_code.co_filename], n) for f, n in frames if f.f_code.co_filename in numbers
    ]


def _part_that_ran(cell: str, error: BaseException, shell: Any) -> str:
    """The statements above the one that failed. What that one left half done is not known."""
    lines, failed = cell.split("\n"), _lines_in_cells(error, shell)[:1]
    try:
        statements = ast.parse(shell.transform_cell(cell)).body
    except SyntaxError:
        return ""
    ends = (s.end_lineno or 0 for s in statements if failed and (s.end_lineno or 0) < failed[0][1])
    return "\n".join(lines[: max(ends, default=0)])


def _diff(finding: Finding) -> Iterator[str]:
    for change in finding.fix.changes if finding.fix else ():
        for cell, diff in code_diffs(change):
            yield from ("", f"In [{cell}]:")
            yield from (line.rstrip("\n") for line in diff if not line.startswith("@@"))
    yield ""


def _worded(line: str) -> str:
    return re.sub(rf"{re.escape(_NAME)}:cell (\d+):", r"In [\1]:", line, count=1)
