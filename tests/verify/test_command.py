"""The command line, and the three forms of the report."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from verify.programs import REGRESSION, TRAIN, write

from gradfix._cli import main
from gradfix._report.style import Style
from gradfix._runtime import report
from gradfix._runtime.run import Ending, Failure, Line, Run
from gradfix._runtime.verdict import Outcome, Ruling, Saving, Verdict

ROOT = Path(__file__).parents[2]


@pytest.fixture
def gradfix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["verify", *arguments])
        return (ending.value.code, *capsys.readouterr())

    return run


def test_the_demo_gives_the_report_in_the_manual(gradfix, tmp_path):
    shutil.copy(ROOT / "fixtures/demo/train.py", tmp_path)
    status, out, _ = gradfix("--", *TRAIN)
    assert status == 0
    assert out.startswith("repaired: ")
    assert out.replace(sys.executable, "python") in (ROOT / "docs/verify.md").read_text()


def test_paths_and_options_end_at_the_dashes(gradfix, tmp_path, warm):
    write(tmp_path, {"train.py": REGRESSION, "other.py": REGRESSION})
    own = ["--steps", "9", "--help", "--"]
    status, out, _ = gradfix("train.py", "--steps=2", "--output-format=json", "--", *TRAIN, *own)
    data = json.loads(out)
    assert (status, data["verdict"], data["fixed"]["steps"]) == (0, "identical", 2)
    assert data["command"] == [*TRAIN, *own]
    assert [(fix["path"], fix["executed"]) for fix in data["fixes"]] == [("train.py", True)]


def test_nothing_runs_without_a_fix(gradfix, tmp_path):
    write(tmp_path, {"train.py": "open('ran', 'w')"})
    assert gradfix("--", *TRAIN) == (
        2,
        "inconclusive: There is no fix to try. "
        "`gradfix check --run` may find one from the run itself.\n",
        "No backward pass is in sight.\n",
    )
    assert not (tmp_path / "ran").exists()


def test_a_fix_in_a_notebook_that_is_not_run_is_not_claimed(gradfix, tmp_path):
    write(tmp_path, {"train.py": ""})
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": REGRESSION}
    notebook = {"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    (tmp_path / "train.ipynb").write_text(json.dumps(notebook))
    status, out, _ = gradfix("--", *TRAIN)
    assert status == 2
    assert "not executed" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["python", "train.py"], "after `--`"),
        (["--"], "after `--`"),
        (["-", "--", "python"], "standard input"),
        (["--steps", "0", "--", "python"], "--steps"),
        (["--timeout", "0", "--", "python"], "--timeout"),
        (["--timeout", "nan", "--", "python"], "--timeout"),
        (["missing.py", "--", "python"], "missing.py"),
    ],
)
def test_wrong_calls(gradfix, arguments, message):
    status, out, err = gradfix(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_the_help_warns_that_the_program_is_run(gradfix):
    out = " ".join(gradfix("--help")[1].split())
    assert "RUNS YOUR PROGRAM" in out
    assert "-- COMMAND..." in out


def test_users_text_stays_text():
    odd = "\x1b[2J\n````\n@someone <b>\udce9"
    run = Run(ending=Ending.FAILED, failure=Failure("Error", odd, Line(odd, 1, odd, odd)))
    verdict = Verdict(ruling=Ruling(Outcome.BROKEN, odd), command=(odd,), original=run, fixed=run)
    assert all(line.isprintable() for line in report.render_text(verdict, Style()))
    title, _, opening, *inside, closing = report.render_markdown(verdict)
    assert (title, opening, closing) == ("**`gradfix verify`: broken**", "`````text", "`````")
    assert all(line.isprintable() and closing not in line for line in inside)
    assert json.loads(report.render_json(verdict))["summary"] == odd.replace("\udce9", "\ufffd")


def test_savings_are_quoted():
    saved = (Saving("backward_seconds", 2, 1.5), Saving("memory", 400 << 20, 200 << 20))
    run = Run(ending=Ending.STEPS)
    verdict = Verdict(ruling=Ruling(Outcome.IDENTICAL, ""), command=(), original=run, savings=saved)
    assert list(report.render_text(verdict, Style()))[-2:] == [
        "saved     25% of the time in backward: 2.00 s to 1.50 s",
        "saved     50% of peak memory: 400 to 200 MiB",
    ]
