"""A trial run leaves the files as they were."""

import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from run.programs import GAN

from gradfix._results import GradfixError
from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version

FILES = {"last.pt": "trained", "log.txt": "one\n", "runs/a.txt": "a", "runs/b.txt": "b"}
CHANGES = {
    "overwrite": "open('last.pt', 'w').write('x')",
    "append": "open('log.txt', 'a').write('two')",
    "edit in place": "open('last.pt', 'r+').write('x')",
    "truncate": "os.truncate('last.pt', 1)",
    "delete": "os.remove('last.pt')",
    "delete a tree": "shutil.rmtree('runs'); os.mkdir('runs'); open('runs/a.txt', 'w')",
    "rename, then write": "os.rename('last.pt', 'old.pt'); open('old.pt', 'a').write('x')",
    "rotate": "os.replace('runs/a.txt', 'runs/b.txt'); open('runs/a.txt', 'w').write('x')",
    "rename a folder": "os.rename('runs', 'old'); open('old/a.txt', 'w'); os.mkdir('runs')",
    "by way of a draft": "for _ in 'ab': open('d', 'w').write('x'); os.replace('d', 'last.pt')",
    "rename, and a shell fills the gap": "os.rename('last.pt', 'old'); os.system('>last.pt')",
    "rotate folders": "os.rename('runs', 'old'); os.mkdir('runs'); os.system('>runs/a.txt')",
    "prune": "open('last.pt', 'w'); [p.unlink() for p in pathlib.Path().rglob('*.pt')]",
    "a link takes a name": "open('log.txt', 'a'); os.remove('log.txt'); "
    "os.link('last.pt', 'log.txt'); open('log.txt', 'w')",
    "through a descriptor": "os.open('a.txt', os.O_WRONLY | os.O_TRUNC, dir_fd=os.open('runs', 0))",
    "make": "os.makedirs('new/deep'); open('new/deep/f', 'w'); os.symlink('last.pt', 'best.pt')",
    "write through a link": "os.symlink('last.pt', 'l'); open('l', 'w').write('x')",
    "a child": "import sys; os.system(sys.executable + ' -c \"open(\\'last.pt\\', \\'w\\')\"')",
}
SAVERS = """
    import numpy, safetensors.torch, torch
    torch.save(torch.ones(1), "last.pt")
    safetensors.torch.save_file({"w": torch.ones(1)}, "runs/a.txt")
    torch.jit.trace(torch.nn.Linear(1, 1), torch.ones(1)).save("runs/b.txt")
    numpy.ones(1).tofile("log.txt")
    """


def state(folder):
    return {
        path.relative_to(folder).as_posix(): path.is_file()
        and (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
    }


def trial(folder):
    return Program([sys.executable, "train.py"], folder, 5, 60, dict(os.environ)).run(Version())


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_undone(name, write, tmp_path):
    write({**FILES, "train.py": f"import os, pathlib, shutil\n{CHANGES[name]}\n"})
    before, run = state(tmp_path), trial(tmp_path)
    assert run.failure is None
    assert run.restored or run.removed
    assert state(tmp_path) == before


def test_the_savers_that_write_outside_python(write, tmp_path):
    write({**FILES, "train.py": SAVERS})
    before, run = state(tmp_path), trial(tmp_path)
    assert (run.failure, set(run.restored)) == (None, set(FILES))
    assert state(tmp_path) == before


def test_a_data_set_is_not_copied(write, tmp_path):
    train = """
        import glob, numpy
        numpy.memmap("data.bin")[0] = 7
        open("data.bin", "rb").read(1)
        assert glob.glob(".gradfix-trial-*/*data_bin") == []
        """
    write({"train.py": train, "data.bin": ""})
    os.truncate(tmp_path / "data.bin", 65 << 20)
    assert trial(tmp_path).failure is None
    with (tmp_path / "data.bin").open("rb") as data:
        assert data.read(1) == b"\0"


def test_each_run_starts_from_the_same_files_and_the_report_names_them(
    write, gradfix, tmp_path, warm
):
    lead = "assert open('last.pt').read() == 'trained'; open('last.pt', 'w').write('epoch 0')\n"
    write({**FILES, "train.py": lead + GAN})
    done = gradfix("apply", "--verify", shlex.join([sys.executable, "train.py"]))
    assert done.status == 0
    assert "put back  last.pt" in done.err
    assert (tmp_path / "last.pt").read_text() == "trained"


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_also_after_gradfix_is_killed(number, write, tmp_path):
    write({**FILES, "train.py": "import time\nopen('last.pt', 'w').close()\ntime.sleep(60)\n"})
    before = state(tmp_path)
    command = [sys.executable, "-m", "gradfix", "check", "--run", f"{sys.executable} train.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: any(tmp_path.glob(".gradfix-trial-*/*last_pt")))
        process.send_signal(number)
    wait_for(lambda: not any(tmp_path.glob(".gradfix-trial-*")))
    assert state(tmp_path) == before


def test_what_a_power_cut_has_left_is_named_and_kept(write, tmp_path):
    write({"train.py": "", ".gradfix-trial-x/log": ""})
    with pytest.raises(GradfixError, match="cut off before its files were put back"):
        trial(tmp_path)
    assert (tmp_path / ".gradfix-trial-x/log").exists()


def test_a_command_that_drops_the_probe_is_stopped_at_once(write, gradfix, tmp_path):
    write({"train.py": "import torch, time\ntime.sleep(20)\nopen('ended', 'w')\n" + GAN})
    done = gradfix("verify", "--", "env", "PYTHONPATH=", sys.executable, "train.py")
    assert (done.status, "keep PYTHONPATH" in done.out) == (2, True)
    assert not (tmp_path / "ended").exists()
