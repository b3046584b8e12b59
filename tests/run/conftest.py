import json
import shlex
import subprocess
import sys
from textwrap import dedent
from typing import NamedTuple

import pytest
from verify import warm as warm_runner

from gradfix._cli import main
from gradfix._runtime.launch import Program


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def findings(self):
        return json.loads(self.out)["findings"]


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(Program, "_supervise", warm_runner.supervise)


@pytest.fixture
def write(tmp_path):
    def files(texts):
        (tmp_path / "pyproject.toml").touch()
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(dedent(text).lstrip("\n"))

    return files


@pytest.fixture
def gradfix(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRADFIX_TRACEBACK", "1")

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(list(arguments))
        return Done(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def observe(gradfix):
    def run(*options, command="check", words=("train.py",)):
        form = ["--output-format", "json"] if command == "check" else []
        return gradfix(command, *form, "--run", shlex.join([sys.executable, *words]), *options)

    return run


@pytest.fixture
def commit(tmp_path):
    def run():
        identity = ["-c", "user.name=tester", "-c", "user.email=t@example.invalid"]
        for words in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=tmp_path, check=True)

    return run
