"""`gradfix apply --verify`."""

import shlex
import sys
from io import BytesIO, TextIOWrapper

import pytest
from verify.programs import CALL, DETACH, GAN, REGRESSION, TRAIN

from gradfix._cli import main

VERIFY = ("--verify", shlex.join(TRAIN))
HOOK = "model.register_forward_hook(lambda module, args, out: out * 2)\noptimizer ="


@pytest.fixture
def script(tmp_path):
    return tmp_path / "train.py"


@pytest.fixture
def apply(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["apply", *arguments])
        return (ending.value.code, *capsys.readouterr())

    return run


def test_a_repair_is_written_and_standard_output_is_only_the_patch(apply, script):
    script.write_text(GAN)
    patch = apply("--dry-run")[1]
    status, out, err = apply(*VERIFY, "--steps=3")
    assert (status, out, script.read_text()) == (0, patch, GAN.replace(*DETACH))
    assert "repaired: " in err
    assert "stopped after 3 steps" in err


@pytest.mark.parametrize(
    ("source", "status", "verdict"),
    [
        (REGRESSION.replace("optimizer =", HOOK), 1, "changed"),
        (GAN + "raise ValueError\n", 1, "broken"),
        (REGRESSION.replace("range(6)", "range(len(open('data').read()))"), 2, "inconclusive"),
    ],
    ids=["changed", "broken", "inconclusive"],
)
def test_nothing_is_written_on_another_verdict(apply, script, warm, source, status, verdict):
    script.write_text(source)
    done, out, err = apply(*VERIFY, "--unsafe-fixes")
    assert (done, out, script.read_text()) == (status, "", source)
    assert f"{verdict}: " in err
    assert err.endswith("No fix was written.\n")


def test_nothing_runs_without_a_fix(apply, script, tmp_path):
    script.write_text("open('ran', 'w')\n")
    assert apply(*VERIFY)[0] == 0
    assert not (tmp_path / "ran").exists()


def test_nothing_runs_or_is_written_if_a_named_file_cannot_be_read(apply, script, tmp_path):
    source = "open('ran', 'w')\n" + REGRESSION
    script.write_text(source)
    (tmp_path / "old.py").write_text("print 'loss.backward()'\n")
    assert apply("train.py", "old.py", *VERIFY)[0] == 2
    assert script.read_text() == source
    assert not (tmp_path / "ran").exists()


def test_a_file_that_changes_during_the_runs_is_left(apply, script, warm):
    source = REGRESSION + "import os\nos.system('echo \\\\# edited >> train.py')\n"
    script.write_text(source)
    assert apply(*VERIFY)[0] == 2
    assert script.read_text().startswith(source + "# edited\n")


def test_only_the_accepted_fixes_are_verified(apply, script, warm, monkeypatch):
    source = REGRESSION.replace("backward()", "backward(retain_graph=True)")
    script.write_text(source)
    monkeypatch.setattr(sys, "stdin", TextIOWrapper(BytesIO(b"y\nn\n")))
    status, _, err = apply("--interactive", *VERIFY)
    listed = err.partition("Fixes executed:\n")[2].partition("\n\n")[0].splitlines()
    (fix,) = listed
    assert status == 1
    assert script.read_text() == (REGRESSION if "GF104" in fix else source.replace(*CALL))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--verify", ""], "needs a command"),
        (["--verify", "python 'train.py"], "no closing quotation"),
        (["--verify", "cd src && python train.py"], "without a shell"),
        (["--verify", "./no-such-program"], "cannot run ./no-such-program"),
        ([*VERIFY, "--dry-run"], "use `gradfix verify`"),
        ([*VERIFY, "--patch", "fixes.patch"], "--patch"),
        ([*VERIFY, "-"], "`-`"),
        ([*VERIFY, "--steps=0"], "--steps"),
        ([*VERIFY, "--timeout=nan"], "--timeout"),
        (["--steps=3"], "need --verify"),
        (["--timeout=3"], "need --verify"),
    ],
)
def test_wrong_calls(apply, script, arguments, message):
    script.write_text(REGRESSION)
    status, out, err = apply(*arguments)
    assert (status, out, script.read_text()) == (2, "", REGRESSION)
    assert message in err
