"""What only a real forge can show: its own permissions, forks and reading of Markdown."""

import pytest
from bot.support.repository import BRANCH
from bot.support.scripts import FAULTY

pytestmark = pytest.mark.parametrize("server", ["gitea"], indirect=True)


def test_a_read_only_token_names_the_cure(server, new_repository, bot, monkeypatch):
    repository = new_repository({"train.py": FAULTY})
    monkeypatch.setenv("GRADFIX_TOKEN", server.read_only_token)
    target = bot(repository)
    assert target["action"] == "failed"
    assert "may read and write the repository's contents" in target["detail"]
    assert repository.tip() is None


def test_a_forks_branch_of_the_same_name_does_not_count(server, new_repository, bot):
    repository = new_repository({"train.py": FAULTY})
    body, path = bot(repository, "--dry-run")["body"], f"/repos/lab/{repository.name}"
    fork = f"org-{repository.name}"
    server.call("POST", "/orgs", {"username": fork})
    server.post_when_ready(f"{path}/forks", {"organization": fork})
    change = {"content": "", "new_branch": BRANCH}
    server.post_when_ready(f"/repos/{fork}/{repository.name}/contents/new.txt", change)
    theirs = {"head": f"{fork}:{BRANCH}", "base": "main", "title": "Theirs", "body": body}
    server.post_when_ready(f"{path}/pulls", theirs)
    repository.change(1, state="closed")
    assert bot(repository)["action"] == "opened"


def test_the_repositorys_text_takes_no_effect(server, new_repository, bot):
    text = "closes #1 @lab <img src=x> ``` **bold** :tada:"
    source = FAULTY.replace("optimizer.step()", f"optimizer.step()  # {text}")
    repository = new_repository({f"{text}.py": source})
    path = f"/repos/lab/{repository.name}"
    server.call("POST", f"{path}/issues", {"title": "Stays open"})
    assert bot(repository)["action"] == "opened"

    def rendered(markdown):
        fields = {"Text": markdown, "Mode": "comment", "Context": f"/lab/{repository.name}"}
        return server.client.post("/markdown", json=fields).text

    effects = ("ref-issue", "<a ", "<img", "<strong>bold", 'class="emoji"')
    assert all(effect in rendered(text.replace("```", "")) for effect in effects)
    html = rendered(repository.pulls()[0].body)
    assert "@lab" in html
    assert "gradfix:v1" not in html
    assert [effect for effect in effects if effect in html] == []

    repository.merge(2)
    assert server.call("GET", f"{path}/issues/1")["state"] == "open"
    assert server.call("GET", f"{path}/issues/1/timeline") in (None, [])
