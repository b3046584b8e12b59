"""The names in `gradfix.__all__`."""

import dataclasses
import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from cli.project import DETACH, FAULTY, HOOKED, RETAIN, SOUND, UNSAFE, broken

import gradfix
from gradfix import GradfixError


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def script():
    Path("train.py").write_text(FAULTY)
    return Path("train.py")


def codes(result):
    return [finding.code for finding in result.findings]


def test_the_public_names_are_those_listed_and_are_documented():
    public = {name for name in vars(gradfix) if not name.startswith("_")}
    assert public | {"__version__"} == set(gradfix.__all__)
    assert [name for name in public if not inspect.getdoc(getattr(gradfix, name))] == []
    assert (Path(gradfix.__file__).parent / "py.typed").exists()


def test_a_finding_has_a_place_a_story_and_a_fix():
    result = gradfix.check_source(FAULTY, filename="gan.py")
    detach, retain, _ = result.findings
    assert isinstance(result, gradfix.Result) and isinstance(detach, gradfix.Finding)
    assert isinstance(detach.place, gradfix.Place) and isinstance(detach.fix, gradfix.Fix)
    assert [(f.path, f.line, f.rule) for f in result.findings] == [
        ("gan.py", 11, "missing-detach"),
        ("gan.py", 12, "needless-retain-graph"),
        ("gan.py", 23, "direct-forward-call"),
    ]
    lines = FAULTY.splitlines()
    assert detach.related and all(p.excerpt == lines[p.line - 1] for p in detach.related)
    assert "+    loss_d = D(fake.detach())" in detach.fix.diff
    assert retain.fix.requires == (detach.id,)
    with pytest.raises(dataclasses.FrozenInstanceError):
        detach.code = "GF000"


def test_ids_outlast_a_shift_of_lines():
    first, second = (gradfix.check_source(top + FAULTY).findings for top in ("", "# note\n\n"))
    assert [f.id for f in first] == [f.id for f in second]
    assert len({f.id for f in first}) == 3


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "# coding: latin-1\n# é\n" + text,
        lambda text: text.rstrip("\n"),
    ],
    ids=["plain", "crlf", "bom", "latin-1", "no final newline"],
)
def test_fix_source_changes_only_the_faults(dress):
    assert gradfix.fix_source(dress(FAULTY)) == dress(SOUND)
    assert gradfix.fix_source(dress(SOUND)) == dress(SOUND)


@pytest.mark.parametrize("rules", ["GF105", "direct-forward-call", ["GF105"], {"GF105"}])
def test_select_and_ignore(rules):
    assert gradfix.fix_source(FAULTY, select=rules) == broken(DETACH, RETAIN)
    assert codes(gradfix.check_source(FAULTY, ignore=rules)) == ["GF101", "GF104"]


def test_an_unsafe_fix_is_made_only_when_asked_for():
    (finding,) = gradfix.check_source(UNSAFE).findings
    assert (finding.fix.safety, finding.included) == ("unsafe", False)
    assert gradfix.fix_source(UNSAFE) == UNSAFE
    assert gradfix.fix_source(UNSAFE, unsafe_fixes=True) == HOOKED


def test_arguments_outrank_the_settings():
    Path("pyproject.toml").write_text("[tool.gradfix]\nunsafe-fixes = true\n")
    Path("train.py").write_text(UNSAFE)
    assert len(gradfix.check_paths().changes) == 1
    assert gradfix.check_paths(unsafe_fixes=False).changes == ()


@pytest.mark.parametrize("paths", [".", "train.py", Path("train.py"), ["train.py", Path()]])
def test_check_paths_writes_nothing(script, paths):
    result = gradfix.check_paths(paths)
    assert result.changes == (
        gradfix.FileChange(
            path="train.py", location=script.resolve(), before=FAULTY.encode(), after=SOUND.encode()
        ),
    )
    assert (result.files_checked, script.read_text()) == (1, FAULTY)


def test_fix_paths_writes_once(script):
    assert codes(gradfix.fix_paths()) == ["GF101", "GF104", "GF105"]
    assert script.read_text() == SOUND
    assert gradfix.fix_paths().findings == ()


def test_fix_paths_writes_all_or_nothing(script):
    Path("locked.py").write_text(FAULTY)
    Path("locked.py").chmod(0o444)
    with pytest.raises(GradfixError, match=r"locked\.py"):
        gradfix.fix_paths()
    assert script.read_text() == Path("locked.py").read_text() == FAULTY


def test_a_string_stands_in_for_its_file(script):
    Path("parts.py").write_text("def update(loss):\n    loss.backward()\n")
    source = SOUND.replace("loss_g.backward()", "update(loss_g)")
    source = f"from parts import update\n{source}"
    assert gradfix.fix_source(broken(DETACH, source=source), filename="train.py") == source
    assert script.read_text() == FAULTY


def test_a_file_that_does_not_parse_is_skipped(script):
    Path("old.py").write_text("print 'x'\nloss.backward()\n")
    result = gradfix.check_paths()
    (skipped,) = result.skipped
    assert isinstance(skipped, gradfix.Skipped)
    assert (skipped.path, skipped.failure, len(result.findings)) == ("old.py", False, 3)
    assert gradfix.check_paths("old.py").skipped[0].failure


def test_wrong_calls_raise_gradfix_error():
    with pytest.raises(GradfixError, match="GF999"):
        gradfix.check_source(SOUND, select="GF999")
    with pytest.raises(GradfixError, match=r"missing\.py"):
        gradfix.check_paths("missing.py")
    with pytest.raises(GradfixError, match="<string>"):
        gradfix.fix_source("loss.backward(")


def test_nothing_is_printed(script, capfd):
    gradfix.check_source(FAULTY + "pattern = '\\d'\n")
    gradfix.fix_paths()
    assert capfd.readouterr() == ("", "")


def test_neither_torch_nor_the_checked_code_is_imported(script):
    trap = "open('ran', 'w').close()\n"
    Path("helper.py").write_text(trap + "def show(x):\n    print(x)\n")
    script.write_text(f"from helper import show\n{trap}{FAULTY}show(fake)\n")
    program = (
        "import sys, gradfix\n"
        "assert 'libcst' not in sys.modules\n"
        "assert len(gradfix.fix_paths().changes) == 1\n"
        "print(sorted({'torch', 'numpy', 'train', 'helper'} & set(sys.modules)))\n"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("[]\n", "")
    assert not Path("ran").exists()


def test_lines_that_differ_only_in_a_comment_get_different_ids():
    calls = "net.forward(x)  # first\nnet.forward(x)  # second\n"
    result = gradfix.check_source("import torch\nnet = torch.nn.Linear(2, 2)\n" + calls)
    assert len({finding.id for finding in result.findings}) == 2


@pytest.mark.parametrize("place", [0, 4095, 4096, 20_000, 40_000])
@pytest.mark.parametrize(
    ("removed", "added"), [(0, b"a"), (0, b"xy" * 5000), (9000, b""), (0, b"")]
)
def test_a_change_gives_back_the_bytes_that_it_was_made_with(place, removed, added):
    before = b"a" * 40_000
    after = before[:place] + added + before[place + removed :]
    change = gradfix.FileChange(path="a.py", location=Path("/a.py"), before=before, after=after)
    for same in (change, pickle.loads(pickle.dumps(change)), dataclasses.replace(change)):
        assert (same, same.before, same.after) == (change, before, after)
