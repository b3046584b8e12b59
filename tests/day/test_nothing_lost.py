"""Signals, failures and odd names leave nothing behind, and set nothing off."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from run.programs import GAN
from run.test_losing_nothing import wait_for

FAULTS = Path(__file__).parents[2] / "fixtures/faults"
BETWEEN_RENAMES = """
import os, pathlib, sys
from gradfix._cli import main
replace = pathlib.Path.replace
def once(self, target):
    pathlib.Path.replace = replace
    replace(self, target)
    os.kill(os.getpid(), int(sys.argv[1]))
pathlib.Path.replace = once
main(["apply"])
"""
STUCK_WORKERS = """
import os, time
from gradfix._cli import main
from gradfix._engine.job import Job
Job.run = lambda job: (os.mkdir(f"pid-{os.getpid()}"), time.sleep(120))
main(["check", "--workers", "2"])
"""


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_fix_across_files_is_rolled_back(number, tmp_path):
    shutil.copytree(FAULTS / "two-file-fix", tmp_path, dirs_exist_ok=True)
    before = files(tmp_path)
    done = subprocess.run([sys.executable, "-c", BETWEEN_RENAMES, str(int(number))], cwd=tmp_path)
    assert (done.returncode, files(tmp_path)) == (-number, before)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_workers_end_with_their_parent(number, write, tmp_path):
    write({"a.py": GAN, "b.py": GAN})
    with subprocess.Popen([sys.executable, "-c", STUCK_WORKERS], cwd=tmp_path) as parent:
        wait_for(lambda: len(list(tmp_path.glob("pid-*"))) == 2)
        parent.send_signal(number)
    wait_for(lambda: not any(is_running(path.name[4:]) for path in tmp_path.glob("pid-*")))
    assert parent.returncode == -number


def test_a_failed_output_keeps_the_old_file(write, gradfix, tmp_path, monkeypatch):
    write({"a.py": GAN, "report.txt": "old"})
    before = files(tmp_path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert gradfix("check", "--output", "report.txt").status == 2
    assert files(tmp_path) == before


def test_names_and_code_are_no_workflow_commands(write, gradfix):
    write({"::error::a.py": GAN.replace("G(z)\n", "G(z)  # ##[error]x\n"), "::add-mask::b.py": "("})
    done = gradfix("check", "--verbose")
    assert "GF101" in done.out
    assert not re.search(r"(?m)^\s*::|##\[", done.out + done.err)


def test_a_trained_checkpoint_outlives_a_verification(gradfix, tmp_path, warm):
    shutil.copytree(FAULTS / "checkpoint", tmp_path, dirs_exist_ok=True)
    (tmp_path / "last.pt").write_bytes(b"trained")
    assert gradfix("apply", "--verify", shlex.join([sys.executable, "train.py"])).status == 0
    assert (tmp_path / "last.pt").read_bytes() == b"trained"
