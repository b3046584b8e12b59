"""The README and the pages under docs/ say what gradfix does."""

import dataclasses
import doctest
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

import gradfix
from gradfix._cli.app import build_app
from gradfix._rules.catalog import RULES
from gradfix._rules.model import Promise, Stage

ROOT = Path(__file__).resolve().parent.parent
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
ARCHITECTURE = "docs/architecture.md"
PROGRAM = get_command(build_app())
# A command's flags must be on the page that is its reference.
REFERENCES = {"pr": "docs/bot.md", "verify": "docs/verify.md"}


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def tokens_of(page):
    return MarkdownIt().enable("table").parse(text_of(page))


def blocks(page, language):
    return [t.content for t in tokens_of(page) if t.type == "fence" and t.info == language]


def links(page):
    inline = (child for token in tokens_of(page) for child in token.children or ())
    return [child.attrs["href"] for child in inline if child.type == "link_open"]


def anchors(page):
    tokens = tokens_of(page)
    titles = (tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def section(page, title):
    return re.search(rf"(?ms)^#+ {title}\n(.*?)(?=^#|\Z)", text_of(page))[1]


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text))


def flags_of(command):
    return flags_in(" ".join(o for p in command.params for o in (*p.opts, *p.secondary_opts)))


@pytest.fixture
def demo(tmp_path, monkeypatch):
    shutil.copy(ROOT / "fixtures/demo/train.py", tmp_path)
    monkeypatch.chdir(tmp_path)


def test_the_readme_shows_the_diff_of_the_demo(demo):
    command = [sys.executable, "-m", "gradfix", "diff"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert blocks("README.md", "diff") == [done.stdout]


def test_the_readme_shows_the_report_of_the_demo():
    """tests/verify/test_command.py holds the one in docs/verify.md against a real run."""
    assert blocks("docs/verify.md", "text")[0] in blocks("README.md", "text")


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((docs/.*?)\)", section("README.md", "Documentation"))
    assert sorted(listed) == PAGES[1:]


@pytest.mark.parametrize(
    ("page", "pattern"),
    [("README.md", r"(?m)^\| (GF\d+) \| `(.*?)`"), ("docs/rules.md", r"(?m)^## (GF\d+) (.*)")],
)
def test_every_rule_is_listed(page, pattern):
    assert re.findall(pattern, text_of(page)) == sorted((rule.code, rule.name) for rule in RULES)


def test_the_stages_and_promises_are_those_of_the_code():
    rows = re.findall(r"(?m)^\| `([A-Z_]+)` \| (.*) \|$", section(ARCHITECTURE, "The re-check"))
    assert [name for name, _ in rows] == [*Promise.__members__, *Stage.__members__]
    for stage in Stage:
        listed = re.findall("`(.*?)`", dict(rows)[stage.name])
        assert listed == [rule.name for rule in RULES if rule.stage is stage]


def test_the_architecture_names_every_package_and_no_missing_file():
    source = ROOT / "src/gradfix"
    packages = re.findall(r"(?m)^\| `(_\w+)` \|", section(ARCHITECTURE, "Packages"))
    assert sorted(packages) == sorted(path.parent.name for path in source.glob("*/__init__.py"))
    named = re.findall(r"`((?:_|tests/)[\w/]*(?:\.py|/))`", text_of(ARCHITECTURE))
    assert named
    assert [n for n in named if not ((source if n[0] == "_" else ROOT) / n).exists()] == []


def test_the_examples_of_the_api_run(demo):
    examples = "\n".join(blocks("docs/api.md", "pycon"))
    test = doctest.DocTestParser().get_doctest(examples, {}, "docs/api.md", None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(test)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", gradfix.__all__)
def test_every_public_name_and_field_is_documented(name):
    assert re.search(rf"`(gradfix\.)?{name}\b", text_of("docs/api.md"))
    if dataclasses.is_dataclass(value := getattr(gradfix, name)):
        cells = re.findall(r"(?m)^\| (`.*?) \|", section("docs/api.md", name))
        listed = re.findall(r"\w+", " ".join(cells))
        assert sorted(listed) == sorted(field.name for field in dataclasses.fields(value))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in links(page):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_every_flag_is_documented():
    missing = {
        (name, flag)
        for name, command in {"gradfix": PROGRAM, **PROGRAM.commands}.items()
        for flag in flags_of(command) - flags_in(text_of(REFERENCES.get(name, "docs/commands.md")))
    }
    assert missing == set()


def test_the_commands_in_examples_exist_with_their_flags():
    examples = "".join(block for page in PAGES for block in blocks(page, "sh"))
    calls = re.findall(r"(?m)^(?:\w+=\S+ )*gradfix (\w+)([^\n\"#|]*)", examples)
    assert calls
    for name, arguments in calls:
        own = arguments.partition(" -- ")[0]
        assert flags_in(own) <= flags_of(PROGRAM.commands[name]), f"gradfix {name}{arguments}"
