"""Many targets in one run."""

import json
import subprocess
import sys

import pytest
from bot.support import tools
from bot.support.scripts import CLEAN, FAULTY

from gradfix._bot import lifecycle


@pytest.fixture
def run(gradfix_pr, server, monkeypatch):
    monkeypatch.setenv("GRADFIX_TOKEN", server.token)
    return lambda *arguments: gradfix_pr("--forge", server.kind, *arguments)


@pytest.fixture
def urls(new_repository):
    return [new_repository({"train.py": FAULTY}).url for _ in range(3)]


def test_a_failure_stops_nothing_and_a_table_ends_the_run(server, new_repository, run, tmp_path):
    faulty, clean = (new_repository({"train.py": source}) for source in (FAULTY, CLEAN))
    file = tmp_path / "targets.txt"
    lines = ["# the lab", f"{server.url}/lab/gone.git", "", f"{faulty.url}  # GAN", clean.folder]
    file.write_text("\r\n".join(map(str, [*lines, faulty.folder])))
    done = run("nowhere", "--targets-file", file)
    host = server.url.removeprefix("http://")
    link = f"{server.url}/lab/vision/{faulty.name}/-/merge_requests/1"
    assert done.status == 2
    assert [line.split() for line in done.out.splitlines()[:-1]] == [
        ["repository", "outcome", "fixes", "left", "pull", "request"],
        ["nowhere", "failed", "-", "-"],
        [f"{host}/lab/gone", "failed", "-", "-"],
        [f"{host}/lab/vision/{faulty.name}", "opened", "1", "0", link],
        [f"{host}/lab/vision/{clean.name}", "nothing", "0", "0"],
    ]
    assert done.out.endswith(
        "4 targets: 2 failed, 1 opened, 1 nothing. Followed 2 of 2 backward passes.\n"
    )
    assert "error: nowhere: neither a folder nor a clone URL" in done.err


def test_an_internal_error_stops_nothing(urls, run, monkeypatch):
    plans = iter([lambda *arguments: 1 / 0, lifecycle.plan])
    monkeypatch.setattr(lifecycle, "plan", lambda *arguments: next(plans)(*arguments))
    done = run(*urls[:2], "--output-format=json")
    assert (done.status, done.actions) == (2, ["failed", "opened"])
    assert "internal error: ZeroDivisionError" in done.err


def test_max_prs_counts_only_new_ones(server, urls, run):
    def actions(*options):
        done = run(*urls, "--output-format=json", *options)
        assert done.status == 0
        return done.actions

    server.requests.clear()
    assert actions("--max-prs=0") == ["deferred"] * 3
    assert actions("--max-prs=2", "--dry-run") == ["opened", "opened", "deferred"]
    assert server.writes == []
    assert actions("--max-prs=1") == ["opened", "deferred", "deferred"]
    assert actions("--max-prs=1") == ["unchanged", "opened", "deferred"]


def test_shards_take_each_repository_once(urls, run):
    listed = [urls[0], urls[0].removesuffix(".git"), *urls[1:]]
    shards = [run(*listed, f"--shard={index}/2", "--output-format=json") for index in (1, 2)]
    assert [shard.actions for shard in shards] == [["opened", "opened"], ["opened"]]
    empty = run(*listed, "--shard=4/4")
    assert (empty.status, empty.out.splitlines()[-1]) == (0, "0 targets.")


def test_the_json_form(run):
    report = json.loads(run("nowhere", "--output-format=json").out)
    absent = dict.fromkeys(["url", "fixes", "left", "followed", "backward_passes", "title", "body"])
    failure = {"action": "failed", "detail": "neither a folder nor a clone URL"}
    target = {"repository": "nowhere", **failure, **absent}
    assert report == {"version": 1, "dry_run": False, "targets": [target]}


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_line_is_a_workflow_command(new_repository, run, form):
    source = FAULTY + '"""\n::error::x\n"""  # ##[error]y\n'
    repository = new_repository({"a\n::error::##[error].py": source})
    done = run(repository.url, "::error::\x1b##[error]", "--dry-run", f"--output-format={form}")
    text = done.out + done.err
    assert ":error::x" in text
    assert [line for line in text.splitlines() if line.lstrip().startswith("::")] == []
    assert "##[" not in text
    assert "\x1b" not in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--shard=0/2"], "--shard must be"),
        (["--shard=3/2"], "--shard must be"),
        (["--shard=half"], "--shard must be"),
        (["--max-prs=-1"], "--max-prs"),
        (["--workers=0"], "--workers"),
        (["--base=gradfix/fixes"], "--base must name"),
        (["--select=,"], "names no rule"),
        (["--ignore=GF9"], "unknown rule"),
        (["--targets-file=absent"], "cannot read absent"),
        (["--targets-file=empty"], "lists no target"),
        ([""], "a target is empty"),
        ([], "`origin` remote"),
    ],
)
def test_wrong_calls(run, tmp_path, arguments, complaint):
    (tmp_path / "home" / "empty").write_text("# nothing\n")
    done = run(*arguments)
    assert (done.status, complaint in done.err) == (2, True)


def test_start_up_does_not_import_httpx():
    code = "import sys, gradfix._cli.app; print('httpx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    ("required", "ending"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)]
)
def test_a_missing_tool_skips_unless_required(monkeypatch, required, ending):
    monkeypatch.setenv("GRADFIX_REQUIRE_TOOLS", required)
    with pytest.raises(ending, match="make tools"):
        tools.require("bin/absent")
