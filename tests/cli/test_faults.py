"""The projects in fixtures/faults: what cannot be read, or may not be edited, still counts."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

FAULTS = Path(__file__).parents[2] / "fixtures" / "faults"


def given(project, name):
    shutil.copytree(FAULTS / name, project.root, dirs_exist_ok=True)
    return project.snapshot()


@pytest.mark.parametrize("magic", ["%timeit ", "%%timeit\\n"])
def test_a_timed_backward_pass_is_a_loop(project, magic):
    given(project, "timed-backward")
    project.write("t.ipynb", project.read("t.ipynb").replace("%timeit ", magic))
    assert project.found() == []
    project.write("t.ipynb", project.read("t.ipynb").replace("timeit", "time"))
    assert project.found() == [("t.ipynb", "GF104")]


def test_an_unread_file_is_an_unseen_caller(project):
    given(project, "unreadable-caller")
    project.write("train.py", project.read("train.py") + "print 'for every Python 3'\n")
    before = project.snapshot()
    assert project.run("apply").status == 2
    assert project.snapshot() == before


@pytest.mark.parametrize(
    ("name", "text"),
    [(".gitignore", "train.py\n"), ("pyproject.toml", "[tool.gradfix]\nexclude = ['train.py']\n")],
)
def test_an_ignored_file_still_counts_as_a_caller(project, name, text):
    given(project, "ignored-caller")
    project.write(name, text)
    assert project.found() == []
    (project.root / "train.py").unlink()
    assert project.found() == [("steps.py", "GF101")]


def test_settings_in_utf_16_stop_the_run(project):
    before = given(project, "utf16-settings")
    done = project.run("apply")
    assert (done.status, project.snapshot()) == (2, before)
    assert "UTF-8" in done.err


@pytest.mark.parametrize("command", ["check", "diff", "apply"])
def test_unread_training_code_fails_the_run_until_it_is_excluded(project, command):
    given(project, "python-2")
    done = project.run(command)
    assert done.status == 2 and "Python 2" in done.err and "`exclude`" in done.err
    project.write("pyproject.toml", "[tool.gradfix]\nexclude = ['train.py']\n")
    project.write("other.py", "x = 1\n")
    assert project.run(command).status == 0


def test_a_penalty_in_compiled_code_gets_advice(project):
    given(project, "compiled-penalty")
    (finding,) = project.run("check", "--output-format", "json").json["findings"]
    assert finding["fix"] is None and "not compiled" in finding["advice"]


def drift(project):
    """Between the weights of two ranks on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    environments = (project.environment | meeting | {"WORLD_SIZE": "2", "RANK": r} for r in "01")
    ranks = [
        subprocess.Popen(
            [sys.executable, "train.py"], cwd=project.root, env=env, stdout=subprocess.PIPE
        )
        for env in environments
    ]
    printed = b"".join(rank.communicate(timeout=300)[0] for rank in ranks)
    return float(printed.rpartition(b"weights:")[2].split()[0])


def test_two_passes_under_ddp_become_one(project):
    given(project, "ddp-second-backward")
    broken = project.read("train.py")
    assert project.run("apply").status == 0
    assert "(F.mse_loss(out, y) + out.abs().mean()).backward()" in project.read("train.py")
    assert drift(project) == 0
    project.write("train.py", broken.replace("y).backward()", "y).backward(retain_graph=True)"))
    assert drift(project) > 0


def test_passes_that_cannot_be_summed_under_ddp_get_advice(project):
    given(project, "ddp-second-backward")
    between = "y).backward()\n    nn.utils.clip_grad_norm_(model.parameters(), 1)"
    project.write("train.py", project.read("train.py").replace("y).backward()", between))
    (finding,) = project.run("check", "--output-format", "json").json["findings"]
    assert finding["fix"] is None and "DDP" in finding["advice"]
