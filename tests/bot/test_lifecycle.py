"""The life of a pull request, on a real Gitea and on the fakes of GitHub and GitLab."""

import signal
import subprocess
import sys

import pytest
from bot.support.repository import BRANCH
from bot.support.scripts import CLEAN, FAULTY

from gradfix._bot.markers import read_marker

pytestmark = pytest.mark.parametrize("server", ["gitea", "github", "gitlab"], indirect=True)

KILLED_AT = """
import os, signal, sys
from gradfix._bot.api import Api
from gradfix._cli import main
Api.post = Api.update = lambda *arguments: os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


@pytest.fixture
def repository(new_repository, bot):
    """With the bot's pull request open."""
    repository = new_repository({"train.py": FAULTY})
    target = bot(repository)
    assert target["action"] == "opened", target["detail"]
    return repository


def states(repository):
    return [pull.state for pull in repository.pulls()]


def test_opens_one_pull_request_and_then_rests(repository, bot):
    (pull,) = repository.pulls()
    assert (pull.title, pull.head, pull.base) == ("Fix 1 autograd mistake", BRANCH, "main")
    assert "needless-retain-graph in `train.py:9`" in pull.body
    assert repository.proposed("train.py") == CLEAN.encode()
    tip, body = repository.tip(), pull.body

    again = bot(repository)
    assert (again["action"], again["fixes"]) == ("unchanged", 1)
    assert again["url"].endswith("/1")
    assert repository.tip() == tip
    assert [pull.body for pull in repository.pulls()] == [body]


def test_no_push_while_the_branch_still_merges(repository, bot):
    tip = repository.tip()
    repository.push({"notes.txt": "unrelated\n"})
    assert bot(repository)["action"] == "unchanged"

    repository.push({"train.py": "# shifted\n" + FAULTY})
    assert bot(repository)["action"] == "updated"
    assert "`train.py:10`" in repository.pulls()[0].body
    assert repository.tip() == tip


def test_new_findings_update_the_same_pull_request(repository, bot):
    repository.push({"other.py": FAULTY})
    assert bot(repository)["action"] == "updated"
    (pull,) = repository.pulls()
    assert pull.title == "Fix 2 autograd mistakes"
    assert "`other.py:9`" in pull.body
    assert repository.proposed("other.py") == CLEAN.encode()


def test_a_conflict_rebuilds_the_branch(repository, bot):
    repository.push({"train.py": FAULTY.replace("mean", "sum")})
    assert bot(repository)["action"] == "updated"
    assert repository.proposed("train.py") == CLEAN.replace("mean", "sum").encode()
    assert repository.git("rev-parse", "FETCH_HEAD^") == repository.tip("main")
    assert states(repository) == ["open"]


def test_a_rewritten_base_rebuilds_the_branch(new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    repository.push({"password.txt": "oops\n"})
    bot(repository)
    repository.git("reset", "--quiet", "--hard", "HEAD^")
    repository.push({"notes.txt": "instead\n"})
    assert bot(repository)["action"] == "updated"
    assert repository.proposed("notes.txt") == b"instead\n"


def test_closes_with_a_note_which_is_no_refusal(repository, bot):
    repository.push({"train.py": CLEAN})
    closing = bot(repository)
    assert (closing["action"], closing["detail"]) == ("closed", None)
    (pull,) = repository.pulls()
    assert pull.state == "closed"
    assert "nothing left to fix" in pull.body
    assert ["nothing left to fix" in comment for comment in pull.comments] == [True]
    assert repository.tip() is None
    assert bot(repository)["action"] == "nothing"

    repository.push({"train.py": FAULTY})
    assert bot(repository)["action"] == "opened"
    assert states(repository) == ["closed", "open"]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"mine.txt": "work\n"}, ()),
        ({"mine.txt": "work\n"}, ("--amend", "--no-edit")),
        ({}, ("--amend", "--no-edit", "--trailer=Reviewed-by: maintainer")),
    ],
    ids=["added", "amended", "reworded"],
)
def test_never_overwrites_a_person(repository, bot, files, options):
    repository.push_to_bot_branch(files, *options)
    tip = repository.tip()
    for change in ({"other.py": FAULTY}, {"other.py": CLEAN, "train.py": CLEAN}):
        repository.push(change)
        assert bot(repository)["action"] == "held"
        assert repository.tip() == tip
    assert states(repository) == ["open"]


def test_a_persons_work_outlives_the_closing(repository, bot):
    repository.push_to_bot_branch({"mine.txt": "work\n"})
    repository.change(1, state="closed")
    repository.push({"other.py": FAULTY})
    target = bot(repository)
    assert target["action"] == "held"
    assert "delete the branch" in target["detail"]
    assert repository.proposed("mine.txt") == b"work\n"


def test_starts_afresh_after_a_merge_but_keeps_later_work(repository, bot):
    repository.push_to_bot_branch({"mine.txt": "work\n"})
    repository.merge(1)
    assert bot(repository)["action"] == "nothing"

    merged = repository.tip()
    repository.push_to_bot_branch({"later.txt": "more\n"})
    repository.push({"train.py": FAULTY})
    assert bot(repository)["action"] == "held"

    repository.git("push", "--quiet", "--force", "origin", f"{merged}:refs/heads/{BRANCH}")
    assert bot(repository)["action"] == "opened"
    assert states(repository) == ["merged", "open"]


@pytest.mark.parametrize("deletes_branch", [False, True])
def test_declined_fixes_stay_declined_and_new_ones_come(repository, bot, deletes_branch):
    repository.change(1, state="closed")
    if deletes_branch:
        repository.git("push", "--quiet", "origin", f":{BRANCH}")
    shifted = "# one\n# two\n" + FAULTY
    repository.push({"train.py": shifted})
    target = bot(repository)
    assert (target["action"], target["left"]) == ("nothing", 1)

    repository.push({"other.py": FAULTY})
    assert bot(repository)["action"] == "opened"
    assert states(repository) == ["closed", "open"]
    assert repository.proposed("train.py") == shifted.encode()
    assert repository.proposed("other.py") == CLEAN.encode()
    assert "not proposed again." in repository.pulls()[1].body.partition("---")[0]


def test_refusals_add_up_over_pages(repository, bot):
    for number in (1, 2, 3):  # every test server gives two to a page
        repository.change(number, state="closed")
        repository.push({f"more{number}.py": FAULTY})
        target = bot(repository)
        assert (target["action"], target["fixes"], target["left"]) == ("opened", 1, number)
    assert bot(repository)["action"] == "unchanged"


def test_finishes_the_job_of_a_killed_run(new_repository, bot, server):
    repository = new_repository({"train.py": FAULTY})
    command = [sys.executable, "-c", KILLED_AT, "pr", repository.url, "--forge", server.kind]

    assert subprocess.run(command).returncode == -signal.SIGKILL
    tip = repository.tip()
    assert tip is not None
    assert repository.pulls() == []
    assert bot(repository)["action"] == "opened"
    assert repository.tip() == tip

    repository.push({"other.py": FAULTY})
    assert subprocess.run(command).returncode == -signal.SIGKILL
    assert repository.tip() != tip
    assert bot(repository)["action"] == "updated"
    (pull,) = repository.pulls()
    assert len(read_marker(pull.body).fixes) == 2


def test_keeps_a_persons_title_and_notes(repository, bot):
    body = "Looks right.\r\n" + repository.pulls()[0].body.replace("\n", "\r\n")
    repository.change(1, title="WIP: autograd", body=body)
    assert bot(repository)["action"] == "unchanged"
    repository.push({"other.py": FAULTY})
    assert bot(repository)["action"] == "updated"
    assert repository.pulls()[0].title == "WIP: autograd"


def test_base_is_changed_only_when_asked(repository, bot):
    repository.push({"other.py": FAULTY}, branch="release/2")
    assert bot(repository, "--base", "release/2")["action"] == "updated"
    assert [pull.base for pull in repository.pulls()] == ["release/2"]
    assert repository.proposed("other.py") == CLEAN.encode()
    assert bot(repository)["action"] == "held"


def test_dry_run_changes_nothing(repository, bot):
    before = repository.tip(), [(pull.state, pull.body) for pull in repository.pulls()]
    repository.push({"other.py": FAULTY})
    target = bot(repository, "--dry-run")
    assert (target["action"], target["title"]) == ("updated", "Fix 2 autograd mistakes")
    repository.push({"other.py": CLEAN, "train.py": CLEAN})
    assert bot(repository, "--dry-run")["action"] == "closed"
    assert (repository.tip(), [(pull.state, pull.body) for pull in repository.pulls()]) == before


def test_a_wrong_token_names_the_cure(new_repository, bot, monkeypatch):
    repository = new_repository({"train.py": FAULTY})
    monkeypatch.setenv("GRADFIX_TOKEN", "0123456789abcdef")
    target = bot(repository)
    assert target["action"] == "failed"
    assert "token or SSH key is valid" in target["detail"]
