"""The check must pass a sound build, and fail builds that are broken on purpose."""

import copy
import json
import sys

import pytest
from ecosystem.__main__ import main
from ecosystem.build import Build
from ecosystem.compare import differences
from ecosystem.mutants import all_mutants
from ecosystem.recall import try_mutant
from ecosystem.summary import failures
from ecosystem.survey import copy_project, patch_fault, survey

TRAINING = """\
import torch

net = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for x in torch.randn(5, 2):
    optimizer.zero_grad()
    net(x).sum().backward()
    optimizer.step()
"""


@pytest.fixture
def project(tmp_path):
    original = tmp_path / "checkouts" / "one"
    original.mkdir(parents=True)
    (original / "train.py").write_text(TRAINING)
    (original / "hooks.py").write_text(TRAINING.replace("net(x)", "net.forward(x)"))
    return copy_project(original, tmp_path / "one")


def fake(code):
    return Build((sys.executable, "-c", code))


def patching(old, new):
    patch = f"--- a/train.py\n+++ b/train.py\n@@ -1,2 +1,2 @@\n-{old}\n+{new}\n \n"
    return fake(f"print({patch!r}, end='')")


def test_a_whole_run_and_its_differences(project, tmp_path, capsys):
    saved = tmp_path / "report.json"
    status = main(["--checkouts", f"{tmp_path}/checkouts", "--mutants", "1", "--save", str(saved)])
    assert status == 0
    assert "2/2 = 100%" in capsys.readouterr().out
    assert "net.forward" in (tmp_path / "checkouts/one/hooks.py").read_text()

    old = json.loads(saved.read_text())
    new = copy.deepcopy(old)
    assert list(differences(old, new)) == []
    new["projects"]["one"]["findings"][0]["fix"]["safety"] = "unsafe"
    assert next(differences(old, new)).endswith("(changed: safety)")
    new["projects"]["one"]["findings"].clear()
    new["mutants"][0]["outcome"] = "missed"
    gone, worse = differences(old, new)
    assert gone.startswith("- one/hooks.py:7 GF105")
    assert worse.endswith("restored -> missed")
    assert failures(new) == ["under 85% of the mutants restored"]


@pytest.mark.parametrize("code", ["1 / 0", "exit(2)", "print('no JSON')"])
def test_a_crash_fails_the_check(project, code):
    report = {"projects": {"one": survey(fake(code), project)}, "mutants": []}
    assert failures(report) == ["crashes: 1"]


@pytest.mark.parametrize(
    ("build", "fault"),
    [
        (patching("import numpy", "import os"), "is rejected by git"),
        (patching("import torch", "import"), "breaks the syntax of train.py"),
        (patching("import torch", "import os"), "does not settle"),
        (fake("pass"), "is empty"),
    ],
)
def test_bad_patches(project, build, fault):
    assert patch_fault(build, project, "unsafe").startswith(fault)
    assert (project / "train.py").read_text() == TRAINING


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("source", "missed"),
        ("source.replace('=True', '=False')", "edited otherwise"),
        ("source.replace('retain_graph=True', '')", "restored"),
        ("source.replace('retain_graph=True', '') if unsafe else source", "needs unsafe fixes"),
        ("source + '('", "crashed"),
    ],
)
def test_outcomes(project, result, outcome):
    build = fake(
        "import json, sys; source = sys.stdin.read(); unsafe = '--unsafe-fixes' in sys.argv\n"
        f"print(json.dumps(dict(findings=[])) if 'check' in sys.argv else {result}, end='')"
    )
    mutant = min(m for m in all_mutants(project) if m.edit.kind == "add-retain")
    assert try_mutant(build, project, mutant)["outcome"] == outcome
