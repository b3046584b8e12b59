"""A run settles guesses, and tries each fix."""

import json
import sys

import pytest
from run.programs import GAN, NETWORKS

LIBRARY = """
    def score(network, x):
        return network(x).mean()
    def later(loss, step):
        if step == 30:
            loss.backward()
    """
USING_IT = "import sys; sys.path.append('site-packages'); import lib\n" + NETWORKS
WASTE = (
    USING_IT
    + """\
for step in range(40):
    opt_d.zero_grad()
    lib.score(D, G(z)).backward()
    opt_d.step()
    opt_g.zero_grad()
    lib.score(D, G(z)).backward()
    opt_g.step()
"""
)


def test_a_guess_about_a_crash_becomes_a_safe_fix(write, gradfix, observe, warm):
    text = GAN.replace(NETWORKS, USING_IT).replace("D(fake).mean()", "lib.score(D, fake)")
    write({"train.py": text, "site-packages/lib.py": LIBRARY})
    (read,) = gradfix("check", "--output-format", "json").findings
    (seen,) = observe().findings
    assert (read["fix"]["safety"], seen["fix"]["safety"]) == ("unsafe", "safe")
    assert (read["id"], seen["assumptions"]) == (seen["id"], [])
    assert "only for the command that was run" in seen["fix"]["effect"]


def test_a_run_that_is_cut_short_licenses_no_removal(write, observe, warm):
    write({"train.py": WASTE, "site-packages/lib.py": LIBRARY})
    (short,), (whole,) = observe("--steps", "10").findings, observe().findings
    assert (short["fix"]["safety"], whole["fix"]["safety"]) == ("unsafe", "safe")
    assert short["assumptions"]


def test_a_guess_that_the_run_refutes_is_dropped(write, gradfix, observe, warm):
    text = GAN.replace(NETWORKS, USING_IT).replace("D(fake).mean()", "lib.score(D, fake)")
    write({"train.py": text, "site-packages/lib.py": LIBRARY.replace("(x)", "(x.detach())")})
    assert gradfix("check").status == 1
    assert observe().findings == []


def test_a_fix_that_changes_the_gradients_is_not_made(write, observe, warm, tmp_path):
    library = """
        def score(network, x):
            if x.requires_grad:
                x = x * 2
            return network(x).mean()
        """
    write({"train.py": WASTE, "site-packages/lib.py": library})
    assert observe(command="apply").status == 0
    assert (tmp_path / "train.py").read_text() == WASTE


def test_the_fault_behind_a_fault_is_told(write, observe, warm):
    write({"train.py": GAN + "eval('G(z).numpy()')\n"})
    first, second = observe().findings
    assert (first["code"], first["fix"]["included"]) == ("GF101", True)
    assert (second["code"], second["line"]) == ("GF208", GAN.count("\n") + 1)


def test_the_coverage_says_what_was_run(write, observe, warm):
    write({"train.py": WASTE, "site-packages/lib.py": LIBRARY})
    done = observe()
    assert "it made 2 of the 2 backward passes" in done.err
    assert all("the run has made it" in c["reason"] for c in json.loads(done.out)["coverage"])


@pytest.mark.parametrize(
    ("lead", "options", "words"),
    [
        ("print('loading'); open('no-such-data')", [], ["no autograd error", "| loading"]),
        (
            "print('asleep', flush=True); __import__('time').sleep(60)",
            ["--timeout", "1"],
            ["timed out", "| asleep"],
        ),
    ],
    ids=["another error", "a time-out"],
)
def test_trouble_is_told_and_the_static_findings_still_come(lead, options, words, write, observe):
    write({"train.py": f"{lead}\n{GAN}"})
    done = observe(*options)
    assert (done.status, [finding["code"] for finding in done.findings]) == (1, ["GF101"])
    assert all(word in done.err for word in words), done.err


def test_a_missing_command(write, gradfix):
    write({"train.py": GAN})
    done = gradfix("check", "--run", "no-such-python train.py")
    assert done.status == 1
    assert "cannot run no-such-python" in done.err
    assert "GF101" in done.out


def test_the_command_never_comes_from_the_settings(write, gradfix):
    write({"train.py": GAN, "pyproject.toml": f"[tool.gradfix]\nrun = '{sys.executable} train.py'"})
    done = gradfix("check")
    assert (done.status, "unknown key `run`" in done.err) == (2, True)


def test_a_crash_that_the_program_catches_is_not_refuted(write, observe, warm):
    loop = """\
for _ in range(3):
    loss = G(z).sum()
    loss.backward()
    try:
        loss.backward()
    except RuntimeError:
        pass
    G(z).mean().backward()
    opt_g.step()
    opt_g.zero_grad()
"""
    write({"train.py": NETWORKS + loop})
    assert [finding["code"] for finding in observe().findings] == ["GF203"]


def test_a_terminal_sees_the_progress(write, observe, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    write({"train.py": "import time\ntime.sleep(0.3)\n"})
    assert "Observing the program... 0/200 steps\r\x1b[K" in observe().err
