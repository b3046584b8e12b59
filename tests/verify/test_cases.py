"""The fixes for the programs in fixtures/cases get the verdict that their kind implies."""

import re
import shutil
import tomllib
from pathlib import Path

import pytest
from verify.programs import TRAIN

from gradfix._engine.options import Options
from gradfix._engine.pipeline import run
from gradfix._report.style import Style
from gradfix._runtime.report import render_text
from gradfix._runtime.verification import verify

CASES = Path(__file__).parents[2] / "fixtures" / "cases"
EXPECTED = {"crash": "repaired", "waste": "identical", "silent": "changed"}
LABELS = {
    path.parent.name: tomllib.loads(path.read_text(encoding="utf-8"))
    for path in sorted(CASES.glob("*/case.toml"))
}
KINDS = {name: label["kind"] for name, label in LABELS.items() if not label.get("by_hand")}


@pytest.mark.usefixtures("warm")
@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind in EXPECTED])
def test_case(tmp_path, name):
    folder = shutil.copytree(CASES / name / "before", tmp_path / "project")
    options = Options(directory=folder, unsafe_fixes=KINDS[name] == "silent", workers=1)
    verdict = verify(run([Path()], options), TRAIN, folder)
    text = "".join(path.read_text("latin-1") for path in folder.rglob("*.py"))
    has_gradients = re.search(r"backward|grad\(\w|training_step|\.step\(", text)
    expected = EXPECTED[KINDS[name]] if has_gradients else "inconclusive"
    assert verdict.outcome == expected, "\n".join(render_text(verdict, Style()))
