"""Real processes: how they are stopped, and that nothing is left of them."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from verify.programs import CALL, REGRESSION, TRAIN, result_of, ruling, try_fix, write

from gradfix._results import GradfixError
from gradfix._runtime.launch import Program
from gradfix._runtime.marks import Version
from gradfix._runtime.verification import verify

# It ignores SIGTERM, and starts one child in its own group and one in a new session.
STUBBORN = """\
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sleep = [sys.executable, '-c', 'import time; time.sleep(300)']
pids = [subprocess.Popen(sleep, start_new_session=new).pid for new in (False, True)]
with open('pids.part', 'w') as file:
    print(os.getpid(), *pids, file=file)
os.rename('pids.part', 'pids')
"""


def survivors(folder):
    alive = []
    for pid in map(int, (folder / "pids").read_text().split()):
        try:
            os.kill(pid, 0)
            alive.append(pid)
        except ProcessLookupError:
            pass
    return alive


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the supervisor")
def test_children_do_not_outlive_a_program_that_ends(tmp_path):
    write(tmp_path, {"train.py": STUBBORN})
    assert Program(TRAIN, tmp_path, 5, 60, os.environ).run(Version()).ending == "finished"
    assert not survivors(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="looks for the semaphore in /dev/shm")
def test_semaphores_do_not_outlive_a_program_that_is_killed(tmp_path):
    source = """
        import multiprocessing, os
        lock = multiprocessing.get_context('spawn').Lock()
        path = '/dev/shm/sem.' + lock._semlock.name[1:]
        with open('told', 'w') as file:
            file.write(path if os.path.exists(path) else '/')
        os.kill(os.getpid(), 9)
    """
    write(tmp_path, {"train.py": source})
    Program(TRAIN, tmp_path, 5, 60, os.environ).run(Version())
    assert not Path((tmp_path / "told").read_text()).exists()


def test_a_program_that_hangs_is_timed_out(tmp_path):
    verdict = try_fix(tmp_path, "import time\ntime.sleep(300)", ("300", "301"), timeout=1)
    assert (verdict.original.ending, verdict.fixed.ending) == ("timeout", "timeout")
    assert ruling(verdict) == "no-backward"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_nothing_is_left_or_changed_when_gradfix_is_killed(tmp_path, number):
    second_run = "import os\nif not os.path.exists('ran'):\n    os.system('>ran'); os._exit(0)\n"
    source = second_run + STUBBORN + "time.sleep(300)\n" + REGRESSION
    project, scratch = tmp_path / "project", tmp_path / "scratch"
    write(project, {"train.py": source})
    scratch.mkdir()
    written = (project / "train.py").stat().st_mtime_ns
    with subprocess.Popen(
        [sys.executable, "-m", "gradfix", "verify", "--", *TRAIN],
        cwd=project,
        env={**os.environ, "TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as gradfix:
        assert eventually((project / "pids").exists)
        pids = (project / "pids").read_text()
        gradfix.send_signal(number)
    assert gradfix.returncode == (130 if number == signal.SIGINT else -number)
    assert eventually(lambda: not list(scratch.iterdir()))
    (tmp_path / "pids").write_text(pids)
    assert not survivors(tmp_path)
    assert (project / "train.py").read_text() == source
    assert (project / "train.py").stat().st_mtime_ns == written


def test_workers_data_and_a_module_with_a_fix(tmp_path):
    files = {
        "data/scale.txt": "2",
        "pkg/__init__.py": "",
        "pkg/data.py": """
            import os, random, torch
            class Rows(torch.utils.data.Dataset):
                layer = torch.nn.Tanh()
                def __len__(self):
                    return 1000
                def __getitem__(self, index):
                    print(os.getpid(), file=open('pids', 'a'))
                    x = torch.randn(3) * float(open('data/scale.txt').read()) * random.random()
                    return self.layer.forward(x)
        """,
        "pkg/train.py": """
            import torch
            from .data import Rows
            w = torch.ones(3, requires_grad=True)
            try:
                for x in torch.utils.data.DataLoader(Rows(), 4, shuffle=True, num_workers=2):
                    (x @ w).square().mean().backward()
                    w.data -= 0.01 * w.grad
            finally:
                open('checkpoint', 'w')
        """,
    }
    write(tmp_path, files)
    result = result_of(tmp_path, ("layer.forward(x)", "layer(x)"), name="pkg/data.py")
    verdict = verify(result, [sys.executable, "-m", "pkg.train"], tmp_path, steps=3)
    assert verdict.ruling.summary == "The gradients agree bit for bit over 3 backward calls."
    assert not survivors(tmp_path)
    assert not (tmp_path / "checkpoint").exists()


def test_each_training_process_is_compared_with_its_like(tmp_path):
    source = """
        import multiprocessing, torch
        def train(rank):
            w = torch.full((2,), 1.0 + rank, requires_grad=True)
            for step in range(2):
                (w * w * (1 + 0 * rank * step)).sum().backward()
                w.data -= 0.1 * w.grad
        for rank in range(2):
            multiprocessing.get_context('fork').Process(target=train, args=(rank,)).start()
    """
    verdict = try_fix(tmp_path, source, ("0 * rank", "rank"))
    assert (verdict.outcome, verdict.ruling.step.number) == ("changed", 2)
    assert verdict.ruling.step.process.endswith("-2")


def test_the_command_gets_only_the_given_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("WITHHELD", "1")
    environment = {**os.environ, "GIVEN": "1"}
    del environment["WITHHELD"]
    source = "import os\nopen('told', 'w').write(' '.join(os.environ))"
    try_fix(tmp_path, source, ("' '", "'  '"), environment=environment)
    assert {"GIVEN", "WITHHELD"} & set((tmp_path / "told").read_text().split()) == {"GIVEN"}


def test_a_missing_command_is_a_wrong_call(tmp_path):
    write(tmp_path, {"train.py": REGRESSION})
    with pytest.raises(GradfixError, match="cannot run no-such-python: no such file"):
        verify(result_of(tmp_path, CALL), ["no-such-python"], tmp_path)
