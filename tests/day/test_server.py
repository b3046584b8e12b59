"""The editor server, with headless Neovim as its client."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from bot.support import tools
from run.programs import GAN

from gradfix import fix_source
from gradfix._server.checker import Checker, Snapshot

SILENT = "for _ in range(9):\n    G(z).sum().backward()\n    opt_g.step()\n"
TEXT = GAN.replace("mean().backward()", "mean().backward(retain_graph=True)")
TEXT += 'print("\N{GRINNING FACE}", G.forward(z))\n' + SILENT


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editing")
    (folder / "train.py").write_text(TEXT)
    script = Path(__file__).with_name("editing.lua")
    command = [tools.require("bin/nvim"), "--clean", "--headless", "-l", script, sys.executable]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads((folder / "seen.json").read_text())


def codes(diagnostics):
    return sorted(diagnostic["code"] for diagnostic in diagnostics)


def test_diagnostics_come_with_their_story_and_at_the_right_byte(seen):
    by_code = {diagnostic["code"]: diagnostic for diagnostic in seen["opened"]}
    assert sorted(by_code) == ["GF101", "GF104", "GF105", "GF301"]
    assert by_code["GF101"]["story"] >= 2
    call = by_code["GF105"]
    assert TEXT.split("\n")[call["line"] - 1].encode()[call["column"] :].startswith(b".forward")


def test_an_unsafe_fix_is_labelled(seen):
    assert [title for title in seen["titles"] if "unsafe" in title] == [
        "gradfix (unsafe): Clear the gradients"
    ]


def test_a_fix_brings_those_that_it_needs_and_the_unsaved_text_is_checked(seen):
    assert "D(fake.detach()).mean().backward()" in seen["fixed text"]
    assert codes(seen["fixed"]) == ["GF105", "GF301"]


def test_suppression(seen):
    assert "G.forward(z))  # gradfix: ignore[direct-forward-call]" in seen["ignored text"]
    assert "GF105" not in codes(seen["ignored"])


def test_it_survives_a_half_typed_file(seen):
    assert seen["half typed"] == 0
    assert codes(seen["finished"]) == codes(seen["opened"])


def test_stale_work_is_dropped(seen):
    assert seen["answers to a burst"] < 10


def test_fix_all_makes_the_safe_ones(seen):
    assert seen["all text"] + "\n" == fix_source(TEXT)
    assert codes(seen["saved"]) == ["GF301"]


def test_other_files_stay_parsed_and_count_as_the_editor_has_them(write, tmp_path, monkeypatch):
    sound = "def score(D, fake):\n    return D(fake.detach()).mean()\n"
    text = "from helper import score\n" + GAN.replace("D(fake).mean()", "score(D, fake)")
    write({"train.py": text, "helper.py": sound})
    checker, path = Checker(), tmp_path / "train.py"
    assert checker.check(Snapshot(path, {path: text})).findings == ()
    with monkeypatch.context() as patched:
        patched.setattr("ast.parse", lambda *_: pytest.fail("it was parsed again"))
        assert checker.check(Snapshot(path, {path: text})).findings == ()
    unsaved = {path: text, tmp_path / "helper.py": sound.replace(".detach()", "")}
    assert [finding.code for finding in checker.check(Snapshot(path, unsaved)).findings] == [
        "GF101"
    ]
