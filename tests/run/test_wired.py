"""Programs that a configuration file wires together."""

import shutil
import tomllib
from pathlib import Path

import pytest

from gradfix._runtime.comparison import first_difference, gaps
from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version

CASES = sorted((Path(__file__).parents[2] / "fixtures").glob("wired/*/wiring.toml"))


def sources(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.py")}


def trained(folder):
    return Program(["python", "train.py"], folder, 200, 60, {}).run(Version())


def test_there_are_cases():
    assert len(CASES) >= 13


@pytest.mark.parametrize("manifest", CASES, ids=lambda path: path.parent.name)
def test_case(manifest, tmp_path, tmp_path_factory, observe, warm):
    case, kind = manifest.parent, tomllib.loads(manifest.read_text())["kind"]
    shutil.copytree(case / "before", tmp_path, dirs_exist_ok=True)
    unsafe = ["--unsafe-fixes"] if kind == "silent" else []
    done = observe("--ignore", "missing-no-grad", *unsafe, command="apply")
    assert done.status == 0, done.err
    if kind in ("clean", "hidden"):
        assert "Nothing found" in done.err
        assert sources(tmp_path) == sources(case / "before")
        return
    assert sources(tmp_path) != sources(case / "before")
    accepted = shutil.copytree(case / "after", tmp_path_factory.mktemp("accepted") / "program")
    ours, theirs = trained(tmp_path), trained(accepted)
    assert (ours.failure, ours.length) == (None, theirs.length)
    assert first_difference(gaps(ours, theirs)) is None


def test_the_readme_shows_a_real_report(tmp_path, gradfix, warm):
    root = Path(__file__).parents[2]
    case = root / "fixtures/wired/vocoder-phases-by-name/before"
    shutil.copytree(case, tmp_path, dirs_exist_ok=True)
    done = gradfix("check", "--run", "python train.py")
    assert f"```text\n{done.err}{done.out}```" in (root / "README.md").read_text()
