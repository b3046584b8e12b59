"""`gradfix explain`, given an error."""

import subprocess
import sys

import pytest
from run.programs import GAN

ERROR = "RuntimeError: Trying to backward through the graph a second time (or directly access"


def piped(text, folder):
    command = [sys.executable, "-m", "gradfix", "explain"]
    return subprocess.run(command, input=text, cwd=folder, capture_output=True, text=True)


def test_a_real_traceback_gets_the_finding_at_its_places(write, tmp_path):
    write({"train.py": GAN, "other.py": GAN})
    crash = subprocess.run(
        [sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True
    )
    done = piped(crash.stderr, tmp_path)
    assert (done.returncode, done.stdout.count("error GF101")) == (1, 1)
    assert done.stdout.startswith("train.py:")


@pytest.mark.parametrize(
    "frame",
    [
        '  File "C:\\Users\\x\\gan\\train.py", line 15, in <module>',
        "File \x1b[1m~/gan/train.py:15\x1b[0m",
    ],
    ids=["from Windows", "from IPython"],
)
def test_a_traceback_from_elsewhere(frame, write, tmp_path):
    write({"train.py": GAN})
    assert "error GF101" in piped(f"{frame}\n{ERROR}", tmp_path).stdout


def test_a_message_gets_the_rules_and_the_line_to_try(gradfix):
    done = gradfix("explain", ERROR)
    assert done.status == 0
    assert all(word in done.out for word in ("GF101", "GF202", "--run 'python train.py'"))


def test_another_error_is_refused(gradfix):
    done = gradfix("explain", "ZeroDivisionError: division by zero")
    assert (done.status, "no autograd error" in done.err) == (2, True)


def test_empty_input_lists_the_rules(tmp_path):
    assert piped("", tmp_path).stdout.startswith("GF101")
