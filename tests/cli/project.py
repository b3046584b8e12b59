"""A git repository in which the real command runs, and programs to put in it."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

COMMAND = [sys.executable, "-m", "gradfix"]

_SETUP = """\
import torch
from torch import nn

G = nn.Linear(3, 5)
D = nn.Linear(5, 1)
opt_g = torch.optim.SGD(G.parameters(), lr=0.1)
opt_d = torch.optim.SGD(D.parameters(), lr=0.1)
"""
_LOOP = """\
for real in torch.randn(4, 8, 5):
    fake = G(torch.randn(8, 3))
    opt_d.zero_grad()
    loss_d = D(fake.detach()).mean() - D(real).mean()
    loss_d.backward()
    opt_d.step()
    opt_g.zero_grad()
    loss_g = -D(fake).mean()
    loss_g.backward()
    opt_g.step()
"""
_SAMPLING = "\n\n# Training is over.\n\n\nprint(G(torch.randn(1, 3)))\n"

SOUND = _SETUP + _LOOP + _SAMPLING
DETACH = ("D(fake.detach())", "D(fake)")  # line 11
RETAIN = ("loss_d.backward()", "loss_d.backward(retain_graph=True)")  # line 12; needed until then
FORWARD = ("print(G(", "print(G.forward(")  # line 23, in a hunk of its own


def broken(*faults, source=SOUND):
    for right, wrong in faults:
        assert right in source
        source = source.replace(right, wrong)
    return source


FAULTY = broken(DETACH, RETAIN, FORWARD)

# A hook changes the output, so calling the module itself changes the program's numbers.
HOOKED = SOUND.replace("opt_g =", "D.register_forward_hook(lambda m, i, out: out * 2)\nopt_g =")
UNSAFE = broken(("-D(fake)", "-D.forward(fake)"), source=HOOKED)


def notebook(source, indent=1):
    """The loop is cell 3, below a `%%time`."""
    setup, loop = source.split("for real", 1)
    cells = [{"cell_type": "markdown", "metadata": {}, "source": ["# D(fake), überall"]}]
    for code in ("!pip list\n" + setup, "%%time\nfor real" + loop):
        lines = code.rstrip("\n").splitlines(keepends=True)
        cells.append({"cell_type": "code", "metadata": {}, "outputs": [], "source": lines})
    whole = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": cells}
    return json.dumps(whole, indent=indent, ensure_ascii=False) + "\n"


@dataclass
class Run:
    status: int
    out: bytes
    err: str

    @property
    def text(self):
        return self.out.decode()

    @property
    def json(self):
        return json.loads(self.out)


class Project:
    def __init__(self, root: Path):
        self.root = root
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "NO_COLOR"))},
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "TERM": "xterm",
        }
        root.mkdir()
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "test")
        self.git("config", "user.email", "test@example.invalid")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def snapshot(self):
        paths = (path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file())
        return {p.as_posix(): (self.root / p).read_bytes() for p in paths if ".git" not in p.parts}

    def execute(self, command, stdin=b"", folder="."):
        done = subprocess.run(
            command, input=stdin, cwd=self.root / folder, env=self.environment, capture_output=True
        )
        return Run(done.returncode, done.stdout, done.stderr.decode())

    def run(self, *arguments, **options):
        done = self.execute([*COMMAND, *arguments], **options)
        assert "Traceback" not in done.err and "internal error" not in done.err, done.err
        return done

    def found(self, *arguments, **options):
        report = self.run("check", "--output-format", "json", *arguments, **options).json
        return [(finding["path"], finding["code"]) for finding in report["findings"]]

    def git(self, *arguments, **options):
        done = self.execute(["git", *arguments], **options)
        assert done.status == 0, done.err
        return done

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", "work")
