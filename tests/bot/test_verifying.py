"""`gradfix pr --verify`."""

import json
import shlex
import sys
from itertools import count
from pathlib import Path

import pytest
from bot.support.scripts import CLEAN, FAULTY, RISKY
from verify import warm as warm_runner

from gradfix._runtime import verification
from gradfix._runtime.launch import Program
from gradfix._runtime.verdict import Saving

COMMAND = shlex.join([sys.executable, "train.py"])
VERIFY = ("--verify", COMMAND)

# What a project's own set-up script may do to its checkout.
UNTIDY = """\
import json, os, pathlib, subprocess, sys

pathlib.Path(sys.argv[1]).write_text(json.dumps(dict(os.environ)))
pathlib.Path("checkpoint.pt").write_text("weights")
pathlib.Path("notes.txt").write_text("overwritten")
hook = pathlib.Path(".git/hooks/pre-push")
hook.parent.mkdir(exist_ok=True)
hook.write_text("#!/bin/sh\\nexit 1\\n")
hook.chmod(0o755)
subprocess.run(["git", "add", "--all"], check=True)
for scope in ("--local", "--global"):
    subprocess.run(["git", "config", scope, "url./nowhere/.pushInsteadOf", "http://"], check=True)
"""


@pytest.fixture
def warm(monkeypatch):
    monkeypatch.setattr(Program, "_supervise", warm_runner.supervise)


def test_the_command_reaches_neither_the_commit_nor_the_token(
    server, new_repository, bot, tmp_path, monkeypatch
):
    repository = new_repository({"train.py": UNTIDY + FAULTY, "notes.txt": "kept"})
    seen, settings = tmp_path / "told/seen.json", (Path.home() / ".gitconfig").read_text()
    monkeypatch.setenv("DEPLOY_URL", f"user:{server.token}@forge")
    monkeypatch.setenv("DATA", "kept")
    monkeypatch.setenv("XDG_CACHE_HOME", str(seen.parent))  # so that the file is not taken away
    seen.parent.mkdir()
    assert bot(repository, "--verify", f"{COMMAND} {seen}")["action"] == "opened"
    assert repository.proposed("train.py").decode() == UNTIDY + CLEAN
    assert repository.git("diff", "--name-only", "main", "FETCH_HEAD") == "train.py"
    assert server.token not in seen.read_text()
    assert json.loads(seen.read_text())["DATA"] == "kept"
    assert (Path.home() / ".gitconfig").read_text() == settings
    assert "**`gradfix verify`: identical**" in repository.pulls()[0].body


def test_new_timings_rewrite_nothing_but_a_new_claim_does(new_repository, bot, warm, monkeypatch):
    seconds = count(2)
    monkeypatch.setattr(
        verification, "savings", lambda *_: [Saving("backward_seconds", next(seconds), 1)]
    )
    repository = new_repository({"train.py": FAULTY})
    assert bot(repository, *VERIFY)["action"] == "opened"
    body, tip = repository.pulls()[0].body, repository.tip()
    assert "2.00 s to 1.00 s" in body
    assert bot(repository, *VERIFY)["action"] == "unchanged"
    assert repository.pulls()[0].body == body
    assert bot(repository, *VERIFY, "--steps=2")["action"] == "updated"
    assert "after 2 steps" in repository.pulls()[0].body
    assert bot(repository)["action"] == "updated"
    assert "gradfix verify" not in repository.pulls()[0].body
    assert repository.tip() == tip


@pytest.mark.parametrize(
    ("source", "words"),
    [(RISKY, "changed: "), ("import no_such_package\n" + FAULTY, "no_such_package")],
    ids=["changed", "inconclusive"],
)
@pytest.mark.parametrize("options", [(), ("--dry-run",)])
def test_nothing_is_opened_on_another_verdict(new_repository, bot, warm, source, words, options):
    repository = new_repository({"train.py": source})
    target = bot(repository, *VERIFY, "--unsafe-fixes", *options)
    assert (target["action"], target["body"]) == ("unverified", None)
    assert words in target["detail"]
    assert (repository.pulls(), repository.tip()) == ([], None)


def test_an_open_pull_request_stays_as_it_is(new_repository, bot, warm):
    repository = new_repository({"train.py": FAULTY})
    url = bot(repository, *VERIFY)["url"]
    before = (repository.tip(), repository.pulls()[0].body)
    repository.push({"train.py": RISKY})
    target = bot(repository, *VERIFY, "--unsafe-fixes")
    assert (target["action"], target["url"]) == ("unverified", url)
    assert (repository.tip(), repository.pulls()[0].body) == before


def test_a_dry_run_without_a_token_shows_the_report(new_repository, gradfix_pr, warm):
    repository = new_repository({"train.py": FAULTY})
    repository.git("remote", "set-url", "origin", str(repository.folder))
    run = gradfix_pr(repository.folder, "--dry-run", *VERIFY)
    assert run.status == 0
    assert "**`gradfix verify`: identical**" in run.out


def test_the_report_closes_no_issue_and_quotes_no_token(server, new_repository, bot, warm):
    repository = new_repository({"train.py": FAULTY})
    bot(repository, "--verify", f"{COMMAND} 'closes #1' {server.token}")
    body = repository.pulls()[0].body
    assert "closes #1" not in body
    assert "closes" not in body.replace("\N{WORD JOINER}", "")
    assert server.token not in body


def test_a_repository_cannot_ask_for_a_run(new_repository, bot, tmp_path):
    ran = tmp_path / "ran"
    settings = f'[tool.gradfix]\nverify = "touch {ran}"\n'
    target = bot(new_repository({"train.py": FAULTY, "pyproject.toml": settings}))
    assert target["action"] == "failed"
    assert "verify" in target["detail"]
    assert not ran.exists()
