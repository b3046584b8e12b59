"""Rate limits, server errors, time-outs, races and refusals."""

import threading
import time

import pytest
from bot.support.fakes import Answer
from bot.support.repository import BRANCH, Pull
from bot.support.scripts import CLEAN, FAULTY

from gradfix._bot import api, lifecycle, patience

both_fakes = pytest.mark.parametrize("server", ["github", "gitlab"], indirect=True)


@pytest.fixture
def repository(new_repository, server):
    repository = new_repository({"train.py": FAULTY})
    server.requests.clear()
    return repository


def calls(server, method):
    return sum(request.method == method for request in server.api_requests)


def done_but(answer):
    def respond(usual):
        usual()
        return answer

    return respond


@both_fakes
@pytest.mark.parametrize("answer", [Answer(502), None], ids=["502", "hang-up"])
def test_a_lost_answer_makes_no_duplicate(server, repository, bot, answer):
    server.detour("POST", "^/api", done_but(answer))
    assert bot(repository)["action"] == "opened"
    assert (len(repository.pulls()), calls(server, "POST")) == (1, 1)


def test_a_time_out_makes_no_duplicate(server, repository, bot, monkeypatch):
    monkeypatch.setattr(api, "TIMEOUT", 1)
    made, given_up = threading.Event(), threading.Event()

    def never_answer(usual):
        usual()
        made.set()
        given_up.wait()

    monkeypatch.setattr(patience, "sleep", lambda seconds: made.wait())
    server.detour("POST", "^/api", never_answer)
    try:
        assert bot(repository)["action"] == "opened"
    finally:
        given_up.set()
    assert (len(repository.pulls()), calls(server, "POST")) == (1, 1)


@both_fakes
def test_takes_over_the_pull_request_of_a_run_beside_it(server, repository, bot):
    server.detour("POST", "^/api", lambda usual: (usual(), usual())[1])
    assert bot(repository)["url"].endswith("/1")
    assert len(repository.pulls()) == 1


@both_fakes
def test_passing_errors_are_retried(server, repository, bot):
    server.detour("GET", "info/refs", Answer(503))
    server.detour("POST", "git-receive-pack", done_but(Answer(502)))
    server.detour("GET", "^/api", Answer(500), times=2)
    server.detour("POST", "^/api", Answer(503), times=2)
    assert bot(repository)["action"] == "opened"

    repository.push({"other.py": FAULTY})
    server.detour(server.update, "^/api", Answer(502))
    assert bot(repository)["action"] == "updated"
    assert [pull.title for pull in repository.pulls()] == ["Fix 2 autograd mistakes"]


@pytest.mark.parametrize(
    ("method", "path"), [("GET", "/api"), ("POST", "/api"), ("GET", "info/refs")]
)
def test_retries_are_bounded(server, repository, bot, method, path):
    server.detour(method, path, Answer(503), times=100)
    target = bot(repository)
    assert target["action"] == "failed"
    assert "503" in target["detail"]
    tries = [r for r in server.requests if r.method == method and path in r.path]
    assert len(tries) == patience.ATTEMPTS


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (Answer(429, b"Retry later\n", {"Retry-After": "7"}), [7, 7]),
        (Answer(403, {}, {"Retry-After": "9"}), [9, 9]),
        (Answer(429, b"", {"Retry-After": "Sun, 09 Sep 2001 01:47:00 GMT"}), [20, 20]),
        (
            Answer(403, {}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1000000030"}),
            [31] * 2,
        ),
        (Answer(429, b"", {"RateLimit-Remaining": "0", "RateLimit-Reset": "1000000040"}), [41] * 2),
        (Answer(403, {"message": "You have exceeded a secondary rate limit"}), [60, 120]),
    ],
)
def test_waits_as_a_rate_limit_says(server, repository, bot, waits, monkeypatch, answer, expected):
    monkeypatch.setattr(time, "time", lambda: 1_000_000_000)
    server.detour("POST", "^/api", answer, times=2)
    assert bot(repository)["action"] == "opened"
    assert waits == expected


@pytest.mark.parametrize(("after", "tries"), [("3600", 1), ("600", patience.ATTEMPTS)])
def test_a_lasting_rate_limit_stops_all_calls(
    server, new_repository, bot, gradfix_pr, after, tries
):
    urls = [new_repository({"train.py": FAULTY}).url for _ in range(2)]
    server.detour("GET", "^/api", Answer(429, b"", {"Retry-After": after}), times=100)
    run = gradfix_pr(*urls, "--forge=gitlab", "--output-format=json")
    assert run.actions == ["failed", "failed"]
    assert all("rate limit" in target["detail"] for target in run.targets)
    assert len(server.api_requests) == tries


@pytest.mark.parametrize("server", ["github"], indirect=True)
def test_pauses_between_writes_to_github(repository, bot, waits, monkeypatch):
    bot(repository)
    repository.push({"train.py": CLEAN})
    monkeypatch.setattr(time, "monotonic", lambda: 50.0)
    assert bot(repository)["action"] == "closed"
    assert waits == [1]


@pytest.mark.parametrize(
    ("server", "status", "cure"),
    [
        ("github", 403, "Allow GitHub Actions to create and approve pull requests"),
        ("github", 404, "`pull-requests: write`"),
        ("gitlab", 403, "the `api` scope and the Developer role"),
        ("gitlab", 401, "GRADFIX_TOKEN is wrong or has expired"),
    ],
    indirect=["server"],
)
def test_a_missing_permission_names_the_cure(server, repository, bot, status, cure):
    server.detour("POST", "^/api", Answer(status, {"message": "No"}), times=100)
    assert cure in bot(repository)["detail"]
    assert calls(server, "POST") == (patience.ATTEMPTS if status == 404 else 1)


def test_a_refused_push_names_the_cure(server, repository, bot):
    server.is_read_only = True
    assert "may read and write" in bot(repository)["detail"]
    assert calls(server, "POST") == 0


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {"version": 1}, [{"other": 1}], [1]])
def test_an_answer_of_another_kind(server, repository, bot, body):
    server.detour("GET", "^/api", Answer(200, body))
    assert "check --" in bot(repository)["detail"]


def test_endless_pages(server, repository, bot, monkeypatch):
    monkeypatch.setattr(api, "MOST_PAGES", 3)
    item = {"source_project_id": 1, "target_project_id": 2}
    server.detour("GET", "^/api", Answer(200, [item], {"Link": '<?page=2>; rel="next"'}), times=9)
    assert "does not end" in bot(repository)["detail"]
    assert server.writes == []


@both_fakes
def test_a_fork_can_neither_decline_fixes_nor_be_edited(repository, bot):
    body = bot(repository, "--dry-run")["body"]
    repository.pulls().append(Pull(1, "Theirs", body, state="closed", is_from_fork=True))
    repository.pulls().append(Pull(2, "Theirs", "", is_from_fork=True))
    assert bot(repository)["url"].endswith("/3")
    assert repository.pulls()[1].body == ""


@pytest.mark.parametrize("closes", [False, True])
def test_a_push_during_the_analysis_survives(repository, bot, monkeypatch, closes):
    bot(repository)
    repository.push({"train.py": CLEAN} if closes else {"other.py": FAULTY})
    plan = lifecycle.plan

    def slow_plan(*arguments):
        repository.push_to_bot_branch({"mine.txt": "work\n"})
        return plan(*arguments)

    monkeypatch.setattr(lifecycle, "plan", slow_plan)
    target = bot(repository)
    assert (target["action"], f"{BRANCH} changed meanwhile" in target["detail"]) == ("failed", True)
    assert repository.proposed("mine.txt") == b"work\n"
    assert repository.pulls()[0].state == "open"


def test_closes_even_if_it_may_not_comment(server, repository, bot):
    bot(repository)
    repository.push({"train.py": CLEAN})
    server.detour("POST", "notes", Answer(403))
    assert "could not comment" in bot(repository)["detail"]
    assert repository.pulls()[0].state == "closed"


def test_a_newer_marker_stops_the_bot(server, repository, bot):
    repository.pulls().append(Pull(1, "Old", "<!-- gradfix:v2 anything: else -->", state="closed"))
    assert "upgrade" in bot(repository)["detail"]
    assert server.writes == []
