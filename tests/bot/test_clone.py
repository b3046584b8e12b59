"""What the bot reads and writes of a repository, and what it leaves alone."""

import json
import os
from pathlib import Path

import pytest
from bot.support.repository import BRANCH, git
from bot.support.scripts import CLEAN, FAULTY, RISKY

from gradfix._bot import proposal
from gradfix._bot.markers import read_marker
from gradfix._results import Result, Skipped


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_users_checkout_is_untouched(server, new_repository, bot, gradfix_pr, monkeypatch):
    repository = new_repository({"train.py": FAULTY, "src/empty.py": ""})
    repository.git("switch", "--quiet", "--create", "experiment")
    (repository.folder / "staged.py").write_text(FAULTY)
    repository.git("add", "staged.py")
    (repository.folder / "train.py").write_text("half-written")
    before = snapshot(repository.folder)
    monkeypatch.chdir(repository.folder / "src")
    with monkeypatch.context() as as_in_a_hook:
        as_in_a_hook.setenv("GIT_DIR", str(repository.folder / ".git"))
        as_in_a_hook.setenv("GIT_INDEX_FILE", str(repository.folder / ".git" / "index"))
        run = gradfix_pr("--forge", server.kind)
    assert run.status == 0
    assert snapshot(repository.folder) == before
    assert repository.proposed("train.py") == CLEAN.encode()
    assert repository.pulls()[0].title == "Fix 1 autograd mistake"
    assert list(Path(os.environ["TMPDIR"]).iterdir()) == []


def test_dry_run_prints_what_would_be_posted(server, new_repository, bot, gradfix_pr):
    repository = new_repository({"train.py": FAULTY})
    server.requests.clear()
    run = gradfix_pr(repository.url, "--forge", server.kind, "--dry-run")
    assert (run.status, server.writes) == (0, [])
    assert "1 target: 1 would open." in run.out
    bot(repository)
    (pull,) = repository.pulls()
    assert f"{pull.title}\n\n{pull.body}" in run.out


@pytest.mark.parametrize("options", [(), ("--forge=gitlab",)])
def test_dry_run_needs_no_token(server, new_repository, gradfix_pr, options):
    server.is_public = True
    run = gradfix_pr(new_repository({"train.py": FAULTY}).url, "--dry-run", *options)
    assert (run.status, server.api_requests) == (0, [])
    assert "Drop `retain_graph=True`" in run.out
    assert "earlier pull requests were not consulted" in run.err


def test_obeys_the_repositorys_settings(new_repository, bot):
    settings = '[tool.gradfix]\nexclude = ["old/"]\nper-file-ignores = {"demo.py" = ["GF104"]}\n'
    files = dict.fromkeys(["train.py", "old/train.py", "demo.py"], FAULTY)
    repository = new_repository({"pyproject.toml": settings, **files})
    assert bot(repository, "--ignore=needless-retain-graph")["action"] == "nothing"
    assert bot(repository, "--select=GF101,GF102")["action"] == "nothing"
    assert bot(repository)["fixes"] == 1
    assert [name for name in files if repository.proposed(name) == CLEAN.encode()] == ["train.py"]


def test_only_the_operator_turns_on_unsafe_fixes(new_repository, bot):
    settings = "[tool.gradfix]\nunsafe-fixes = true\n"
    repository = new_repository({"pyproject.toml": settings, "a.py": FAULTY, "risky.py": RISKY})
    bot(repository)
    assert repository.proposed("risky.py") == RISKY.encode()
    assert "`risky.py:9`" in repository.pulls()[0].body.partition("## Found and left")[2]

    assert bot(repository, "--unsafe-fixes")["fixes"] == 2
    assert b".forward(" not in repository.proposed("risky.py")
    assert "(unsafe)" in repository.pulls()[0].body


def test_faulty_settings_are_named_from_the_repository(new_repository, bot):
    repository = new_repository({"pyproject.toml": "[tool.gradfix]\nignor = []\n"})
    assert bot(repository)["detail"].startswith("pyproject.toml: unknown key `ignor`")


def test_a_failed_analysis_closes_nothing(new_repository, bot, monkeypatch):
    repository = new_repository({"train.py": FAULTY})
    bot(repository)
    failed = Result(skipped=(Skipped(path="train.py", reason="internal error", failure=True),))
    monkeypatch.setattr(proposal.pipeline, "run", lambda paths, options: failed)
    assert bot(repository)["action"] == "failed"
    assert repository.pulls()[0].state == "open"


def test_keeps_bytes_modes_and_odd_names(new_repository, bot):
    def encoded(source):
        return f"# coding: latin-1\n# é\n{source}".replace("\n", "\r\n").encode("latin-1")

    def notebook(source):
        cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": source}
        return json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}).encode()

    odd = '-a\tb\n"é" :(glob)*.py'
    repository = new_repository({odd: encoded(FAULTY), "n.ipynb": notebook(FAULTY)})
    (repository.folder / odd).chmod(0o755)
    repository.push({})
    repository.push({".gitattributes": "*.ipynb text eol=crlf\n*.py -text\n"})
    assert bot(repository)["fixes"] == 2
    assert repository.proposed(odd) == encoded(CLEAN)
    assert repository.proposed("n.ipynb") == notebook(CLEAN)
    assert repository.git("diff", "--summary", "main", "FETCH_HEAD") == ""
    assert bot(repository)["action"] == "unchanged"


def test_nothing_of_the_repository_runs(new_repository, bot, tmp_path):
    witness = tmp_path / "ran"
    python, shell = f"open({str(witness)!r}, 'w')\n", f"#!/bin/sh\ntouch {witness}\n"
    hooks = [f"hooks/{name}" for name in ("post-checkout", "pre-push", "reference-transaction")]
    repository = new_repository(
        {"train.py": python + FAULTY, ".gitattributes": "* filter=project\n"}
        | dict.fromkeys(["setup.py", "sitecustomize.py", "torch.py"], python)
        | dict.fromkeys(hooks, shell)
    )
    for hook in hooks:
        (repository.folder / hook).chmod(0o755)
    repository.push({})
    # The operator's own settings, which a repository could turn to its use.
    git(tmp_path, "config", "--global", "core.hooksPath", "hooks")
    git(tmp_path, "config", "--global", "filter.project.smudge", "sh hooks/pre-push; cat")
    assert bot(repository)["action"] == "opened"
    assert not witness.exists()

    git(tmp_path, "clone", "--quiet", repository.folder, "ordinary")
    assert witness.exists()


def test_links_out_of_the_repository_are_not_followed(new_repository, bot, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "private.py").write_text("# private words\n" + FAULTY)
    (outside / "settings.toml").write_text("[tool.gradfix]\nprivate = 1\n")
    before = snapshot(outside)
    repository = new_repository({"train.py": FAULTY})
    links = {
        "linked.py": outside / "private.py",
        "folder": outside,
        "pyproject.toml": outside / "settings.toml",
        "alias.py": "train.py",
    }
    for name, target in links.items():
        (repository.folder / name).symlink_to(target)
    repository.push({})
    assert bot(repository)["fixes"] == 1
    assert snapshot(outside) == before
    assert "private" not in repository.pulls()[0].body
    assert repository.proposed("alias.py") == b"train.py"
    assert repository.git("diff", "--name-only", "main", "FETCH_HEAD") == "train.py"


def test_the_commit(new_repository, bot, monkeypatch):
    repository = new_repository({"closes #1.py": FAULTY})
    monkeypatch.setenv("GIT_AUTHOR_NAME", "lab <bot>")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "bot@example.invalid")
    bot(repository)
    repository.git("fetch", "--quiet", "origin", BRANCH)
    repository.git("fsck", "--strict")
    shown = repository.git("show", "--no-patch", "--format=%an|%ce|%B", "FETCH_HEAD")
    assert shown.rpartition(" ")[0] == (
        "lab bot|bot@example.invalid|Fix 1 autograd mistake\n\n"
        "- GF104 needless-retain-graph: 1\n\nGradfix-Seal: v1"
    )


@pytest.mark.parametrize("server", ["github"], indirect=True)
def test_a_long_body_is_cut_and_still_remembers_every_fix(new_repository, bot):
    folder = "/".join(["é" * 100] * 3)
    repository = new_repository({f"{folder}/{number}.py": FAULTY for number in range(90)})
    assert bot(repository)["action"] == "opened"
    (pull,) = repository.pulls()
    assert 60_000 < len(pull.body.encode()) <= 65_536
    assert "cut to fit" in pull.body
    assert len(read_marker(pull.body).fixes) == 90


def test_fixes_beyond_the_most_wait_for_the_next_pull_request(new_repository, bot, monkeypatch):
    monkeypatch.setattr(proposal, "MOST_FIXES", 2)
    repository = new_repository({f"{number}.py": FAULTY for number in range(3)})
    assert bot(repository)["fixes"] == 2
    repository.merge(1)
    assert bot(repository)["fixes"] == 1


def test_a_missing_base_names_the_cure(new_repository, bot):
    assert "--base" in bot(new_repository({"a.py": CLEAN}), "--base=trunk")["detail"]
