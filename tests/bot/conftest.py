import json
import os
import secrets
import socket
import tempfile
import time
from dataclasses import dataclass

import pytest
from bot.support import fakes, tools
from bot.support.gitea import running_gitea
from bot.support.openapi import Description
from bot.support.repository import Repository

from gradfix._bot import patience
from gradfix._cli import main

_OUTSIDE = ("GIT", "GH_", "FORGEJO_", "CI_", "GRADFIX_TOKEN", "GRADFIX_TRACEBACK", "XDG_")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No token, proxy or git setting of the machine's, and no connection beyond loopback."""
    for name in list(os.environ):
        if name.startswith(_OUTSIDE) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    home, scratch = tmp_path / "home", tmp_path / "scratch"
    home.mkdir()
    scratch.mkdir()
    (home / ".gitconfig").write_text("[user]\nname = maintainer\nemail = m@example.invalid\n")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "http:file")
    monkeypatch.chdir(home)
    look_up = socket.getaddrinfo

    def loopback_only(host, *arguments, **keywords):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return look_up(host, *arguments, **keywords)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


@pytest.fixture(autouse=True)
def waits(monkeypatch, request):
    """The pauses that the bot asks for. Only a real server needs them to pass."""
    asked = []

    def sleep(seconds):
        asked.append(seconds)
        if "gitea" in request.node.name:
            time.sleep(seconds)

    monkeypatch.setattr(patience, "sleep", sleep)
    return asked


@pytest.fixture(scope="session")
def description():
    return Description(tools.require("github-openapi.json"))


@pytest.fixture(scope="session")
def gitea():
    with running_gitea(tools.require("bin/gitea")) as server:
        yield server


@pytest.fixture
def github(tmp_path, description):
    yield from _serving(fakes.GitHub(tmp_path / "github", description))


@pytest.fixture
def gitlab(tmp_path):
    yield from _serving(fakes.GitLab(tmp_path / "gitlab"))


@pytest.fixture
def bystander(tmp_path):
    """Another host, which no token is for."""
    yield from _serving(fakes.GitLab(tmp_path / "bystander"))


def _serving(fake):
    yield fake
    fake.stop()
    assert not fake.faults


@pytest.fixture
def server(request):
    """GitLab's fake, unless a test is parametrised with others."""
    return request.getfixturevalue(getattr(request, "param", "gitlab"))


@pytest.fixture
def new_repository(server, tmp_path):
    def create(files, on=server):
        name = f"gan-{secrets.token_hex(4)}"
        repository = Repository(on, name, tmp_path / name)
        repository.push(files)
        return repository

    return create


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def targets(self):
        return json.loads(self.out)["targets"]

    @property
    def actions(self):
        return [target["action"] for target in self.targets]


@pytest.fixture
def gradfix_pr(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["pr", *map(str, arguments)])
        return Run(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def bot(gradfix_pr, server, monkeypatch):
    """Runs the bot on one repository, and gives its entry of the summary."""
    monkeypatch.setenv("GRADFIX_TOKEN", server.token)

    def run(repository, *options):
        done = gradfix_pr(repository.url, "--forge", server.kind, "--output-format=json", *options)
        (target,) = done.targets
        assert done.status == {"failed": 2, "unverified": 1}.get(target["action"], 0)
        assert server.token not in done.out + done.err
        return target

    return run
