"""The benchmark's own logic. Nothing here depends on how fast anything is."""

import sys
from pathlib import Path

import pytest
from benchmark import inputs, peers
from benchmark.__main__ import main, run_row
from benchmark.marks import Mark
from benchmark.measure import BadRun, Command, Cost, peak_megabytes, seconds
from benchmark.rows import ROWS, Row, Setup

from gradfix import check_source


def python(code, **fields):
    return Command("python", [sys.executable, "-c", code], Path(), **fields)


@pytest.mark.parametrize(
    ("source", "loops"),
    [(inputs.script(), 1), (inputs.top_level_loops(3), 3), (inputs.loops_in_functions(3), 3)],
    ids=["script", "top level", "functions"],
)
def test_each_generated_loop_has_one_fault(source, loops):
    findings = check_source(source).findings
    assert [finding.rule for finding in findings] == ["missing-detach"] * loops
    assert sum(inputs.repairs(finding.fix.diff.encode()) for finding in findings) == loops


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        (inputs.losses_on_one_graph(4), "shared-graph"),
        (inputs.probes_on_one_trunk(4), "missing-detach"),
        (inputs.flags(30), "missing-detach"),
        (inputs.forward_calls(4), "direct-forward-call"),
    ],
    ids=["losses", "probes", "flags", "fixes"],
)
def test_each_other_input_has_its_one_kind_of_fault(source, rule):
    assert {finding.rule for finding in check_source(source).findings} == {rule}


def test_the_script_has_about_300_lines():
    assert 300 <= len(inputs.script().splitlines()) < 320


@pytest.mark.parametrize(
    ("row", "costs", "met"),
    [
        ("torch", [(9.9, 599), (2, 900)], [True, True]),
        ("torch", [(10.1, 601), (2, 100)], [False, False]),
        ("torch", [(1, None), (2, 100)], [True, False]),
        ("files", [(11, 1), (1, 1)], [True, True]),
        ("loops", [(13, 1), (1, 1)], [False, True]),
    ],
)
def test_marks(row, costs, met, tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "program", lambda name, cache: name)
    made = ROWS[row](Setup(tmp_path, tmp_path, tmp_path / "none"))
    assert len(made.commands) == len(costs)
    assert [mark.is_met for mark in made.marks(*(Cost(*cost) for cost in costs))] == met


@pytest.mark.parametrize(("value", "is_met"), [(1, True), (3, False)])
def test_a_row_stands_or_falls_with_its_marks(value, is_met):
    row = Row([python("pass")], lambda cost: [Mark("figure", value, "x", 2)])
    assert run_row(row, 1, 60) == is_met


@pytest.mark.parametrize(
    "command", [python("exit(2)"), python("1 / 0"), python("pass", proof=bool)]
)
def test_a_run_that_did_no_work_has_no_time(command):
    with pytest.raises(BadRun):
        seconds(command, 60)


def test_a_hang_is_stopped():
    with pytest.raises(BadRun, match="killed"):
        seconds(python("import signal; signal.pause()"), 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_includes_children():
    child = "import time; held = b'x' * 100_000_000; time.sleep(1)"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    assert peak_megabytes(python(parent), 60) > 100


def test_a_row_is_not_dropped_for_want_of_its_input(capsys, tmp_path):
    with pytest.raises(SystemExit):
        main(["--rows", "torch", "--torch", str(tmp_path)])
    assert "needs --torch" in capsys.readouterr().err
