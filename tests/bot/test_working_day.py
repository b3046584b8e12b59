"""Forks, deleted branches, odd repositories, and the operator's command."""

import json
import shlex
import sys

import pytest
from bot.support.fakes import Answer
from bot.support.gitea import _until
from bot.support.repository import BRANCH, git
from bot.support.scripts import FAULTY
from run.programs import GAN

on_gitea = pytest.mark.parametrize("server", ["gitea"], indirect=True)


@on_gitea
@pytest.mark.parametrize("is_held", [False, True])
def test_deleting_the_branch_is_no_refusal(is_held, server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    bot(repository)
    if is_held:
        repository.push_to_bot_branch({"notes.txt": "mine"})
        assert "delete the branch" in bot(repository)["detail"]
    server.call("DELETE", f"/repos/lab/{repository.name}/branches/{BRANCH}")
    _until(lambda: repository.pulls()[0].state == "closed")
    assert [bot(repository)["action"] for _ in range(2)] == ["opened", "unchanged"]


@on_gitea
def test_closing_and_then_deleting_is_a_refusal_and_is_told(server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    bot(repository)
    repository.change(1, state="closed")
    server.call("DELETE", f"/repos/lab/{repository.name}/branches/{BRANCH}")
    target = bot(repository)
    assert (target["action"], "has declined the fixes" in target["detail"]) == ("nothing", True)


def test_a_merged_branch_is_known_after_gitlab_has_dropped_its_ref(server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    bot(repository)
    repository.push_to_bot_branch({"notes.txt": "mine"})
    repository.merge(1)
    repository.git("push", "--quiet", "origin", ":refs/merge-requests/1/head")
    repository.pulls()[0].last_commit = repository.tip()
    repository.push({"other.py": FAULTY})
    assert bot(repository)["action"] == "opened"


@on_gitea
def test_through_a_fork(server, new_repository, bot, monkeypatch):
    repository = new_repository({"train.py": FAULTY})
    path = f"/repos/lab/{repository.name}"
    server.call("PUT", f"{path}/collaborators/guest", {"permission": "read"})
    monkeypatch.setenv("GRADFIX_TOKEN", server.guest_token)
    foreseen = bot(repository, "--dry-run")
    assert (foreseen["action"], "--fork" in foreseen["detail"]) == ("failed", True)
    assert bot(repository, "--fork", "--dry-run")["action"] == "opened"
    assert not server.call("GET", f"{path}/forks")
    assert [bot(repository, "--fork")["action"] for _ in range(2)] == ["opened", "unchanged"]
    for name in ("second.py", "third.py"):  # the fork falls behind
        repository.push({name: FAULTY})
    assert bot(repository, "--fork")["action"] == "updated"
    assert (repository.tip(), len(repository.pulls())) == (None, 1)
    repository.change(1, state="closed")
    assert bot(repository, "--fork")["action"] == "nothing"


@pytest.mark.parametrize("server", ["github", "gitlab"], indirect=True)
def test_the_request_from_a_fork(server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    fork = f"me/{repository.name}"
    git(
        server.folder,
        "clone",
        "--quiet",
        "--bare",
        f"{server.owner}/{repository.name}.git",
        f"{fork}.git",
    )
    if server.kind == "github":
        server.detour("GET", "/user$", Answer(200, {"login": "me"}))
        server.detour(
            "GET",
            f"/repos/{fork}$",
            Answer(200, {"parent": {"full_name": f"lab/{repository.name}"}}),
        )
    else:
        own = {"id": 2, "path_with_namespace": fork, "forked_from_project": {"id": 1}}
        server.detour("GET", "/forks$", Answer(200, [own]))
    server.detour("POST", "(pulls|merge_requests)$", Answer(400))
    bot(repository, "--fork")
    asked = server.writes[-1]
    if server.kind == "github":
        assert asked.json["head"] == f"me:{BRANCH}"
    else:
        assert ("me%2F" in asked.path, asked.json["target_project_id"]) == (True, "1")
    assert git(server.folder / f"{fork}.git", "--git-dir=.", "rev-parse", BRANCH)
    assert repository.tip() is None


@on_gitea
def test_an_archived_repository(server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    server.call("PATCH", f"/repos/lab/{repository.name}", {"archived": True})
    assert bot(repository)["detail"].startswith("the repository is archived")


def test_a_branch_named_gradfix(new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    repository.push({}, branch="gradfix")
    assert "there is a branch `gradfix`" in bot(repository)["detail"]


def test_sha_256(new_repository, bot, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("GIT_DEFAULT_HASH", "sha256")
        repository = new_repository({"train.py": FAULTY})
    assert [bot(repository)["action"] for _ in range(2)] == ["opened", "unchanged"]
    assert len(repository.tip()) == 64


def test_a_dry_run_needs_no_origin(new_repository, gradfix_pr):
    repository = new_repository({"train.py": FAULTY})
    repository.git("remote", "remove", "origin")
    done = gradfix_pr(repository.folder, "--dry-run", "--output-format=json")
    assert (done.status, done.actions) == (0, ["opened"])


def test_the_title_says_that_training_crashes_and_errors_can_come_alone(new_repository, bot):
    repository = new_repository({"train.py": GAN + "G.forward(z)\n"})
    title = bot(repository, "--dry-run", "--errors-only")["title"]
    assert title == "Fix 1 autograd mistake, including 1 that crashes training"


def test_a_run_finds_the_fix_and_its_arguments_stay_secret(new_repository, bot):
    wired = "import json, torch\nmake = getattr(torch.nn, json.load(open('net.json')))\n"
    source = wired + GAN.replace("nn.Sequential", "make")
    repository = new_repository({"train.py": source, "net.json": json.dumps("Sequential")})
    command = shlex.join([sys.executable, "train.py", "--key=hunter2hunter2"])
    assert bot(repository, "--run", command, "--verify", command)["action"] == "opened"
    assert b"fake.detach()" in repository.proposed("train.py")
    (pull,) = repository.pulls()
    assert "only for the command that was run" in pull.body
    assert "hunter2" not in pull.body
