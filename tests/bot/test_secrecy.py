"""Where the token goes in a real run."""

import base64
import subprocess
from pathlib import Path

import pytest
from bot.support.fakes import Answer
from bot.support.repository import git
from bot.support.scripts import FAULTY


@pytest.fixture
def repository(new_repository):
    return new_repository({"train.py": FAULTY})


def test_not_in_argv_urls_or_files(server, repository, bot, monkeypatch, tmp_path):
    forms = [server.token, base64.b64encode(f"x-access-token:{server.token}".encode()).decode()]
    git(tmp_path, "config", "--global", "credential.helper", "store")
    monkeypatch.setenv("GIT_TRACE_CURL", str(Path.home() / "trace"))
    monkeypatch.setenv("GIT_TRACE_REDACT", "0")
    seen, run = [], subprocess.run

    def watched(command, **keywords):
        done = run(command, **keywords)
        if "timeout" in keywords:  # the bot's call, and not the server's
            files = [*Path(keywords["cwd"]).glob(".git/*"), *Path.home().rglob("*")]
            seen.extend([*command, *(str(file.read_bytes()) for file in files if file.is_file())])
        return done

    monkeypatch.setattr(subprocess, "run", watched)
    assert bot(repository)["action"] == "opened"
    seen += [f"{request.path}{request.query}" for request in server.requests]
    assert "push" in seen
    assert [text for text in seen if any(form in text for form in forms)] == []


@pytest.mark.parametrize("path", ["^/api", "info/refs"])
def test_not_in_an_error_that_echoes_it(server, repository, bot, path):
    echo = Answer(400, f"bad token {server.token}".encode(), {"Content-Type": "text/plain"})
    server.detour("GET", path, echo)
    assert "bad token ***" in bot(repository)["detail"]


def test_credentials_in_a_url_are_dropped(server, repository, bot, gradfix_pr):
    good = repository.url.replace("://", "://user:hunter2@")
    bad = f"{server.url}/no-owner".replace("://", "://user:hunter2@")
    repository.git("remote", "set-url", "origin", good)
    run = gradfix_pr(repository.folder, bad, "--forge=gitlab", "--output-format=json")
    assert run.actions == ["opened", "failed"]
    assert "hunter2" not in run.out + run.err


@pytest.mark.parametrize("path", ["^/api", "info/refs"])
def test_no_redirect_to_another_host(server, bystander, repository, bot, path):
    there = f"{bystander.url}/lab/r.git/info/refs?service=git-upload-pack"
    server.detour("GET", path, Answer(301, headers={"Location": there}))
    assert "has moved" in bot(repository)["detail"]
    assert bystander.requests == []


def test_a_redirect_on_the_same_host_is_followed(server, repository, bot):
    there = f"/api/v4/projects/lab%2Fvision%2F{repository.name}/merge_requests"
    server.detour("POST", "^/api", Answer(307, headers={"Location": there}))
    assert bot(repository)["action"] == "opened"
    assert [request.method for request in server.api_requests] == ["GET", "POST", "POST"]


def test_no_next_page_on_another_host(server, bystander, repository, bot):
    item = {"source_project_id": 1, "target_project_id": 2}
    link = {"Link": f'<{bystander.url}/api/v4/x?page=2>; rel="next"'}
    server.detour("GET", "^/api", Answer(200, [item], link))
    assert bot(repository)["action"] == "opened"
    assert server.api_requests[1].query["page"] == "2"
    assert bystander.requests == []


def test_each_host_of_a_list_gets_its_own(
    server, github, bystander, repository, new_repository, gradfix_pr, monkeypatch
):
    others = [new_repository({"train.py": FAULTY}, on=host) for host in (github, bystander)]
    urls = [each.url for each in (repository, *others)]
    bystander.requests.clear()
    monkeypatch.setenv("GRADFIX_TOKEN", "for-no-host-in-particular")
    monkeypatch.setenv(f"GRADFIX_TOKEN_127_0_0_1_{server.url.rpartition(':')[2]}", server.token)
    monkeypatch.setenv("GITLAB_HOST", server.url)
    monkeypatch.setenv("GITHUB_TOKEN", github.token)
    monkeypatch.setenv("GITHUB_SERVER_URL", github.url)
    run = gradfix_pr(*urls, "--output-format=json")
    assert run.actions == ["opened", "opened", "failed"]

    run = gradfix_pr(*urls, "--forge=gitlab", "--shard=3/3")
    assert "GRADFIX_TOKEN is not used, as the targets are on several hosts" in run.err
    assert bystander.requests == []
    for host, other in ((server, github), (github, server)):
        assert not any(other.token in str(request.headers) for request in host.requests)


def test_a_missing_token_or_forge_names_the_cure(server, repository, gradfix_pr):
    server.requests.clear()
    run = gradfix_pr(repository.url, "--forge=gitea")
    assert (run.status, "GRADFIX_TOKEN, GITEA_TOKEN" in run.err) == (2, True)
    run = gradfix_pr(repository.url)
    assert (run.status, "pass --forge" in run.err) == (2, True)
    assert server.requests == []


def test_an_ssh_remote_uses_ssh_and_the_api_the_token(server, repository, bot, monkeypatch):
    # Stands in for ssh: runs the command here, with no connection.
    shim = (
        f'cd {server.folder} && test -z "$GRADFIX_TOKEN" && shift && exec sh -c "git ${{1#git-}}"'
    )
    script = Path.home() / "transport"
    script.write_text(f"#!/bin/sh\n{shim}\n")
    script.chmod(0o755)
    monkeypatch.setenv("GIT_SSH_COMMAND", str(script))
    monkeypatch.setenv("GIT_SSH_VARIANT", "simple")
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "ssh")
    repository.url = f"git@127.0.0.1:{server.owner}/{repository.name}.git"
    server.requests.clear()
    assert bot(repository, "--api-url", f"{server.url}/api/v4")["action"] == "opened"
    assert server.requests == server.api_requests
