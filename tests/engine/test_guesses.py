"""What gradfix does not know is on record: as a finding's assumptions, and as coverage."""

import json

import pytest
from cli.project import SOUND, Project
from rules.programs import program

import gradfix

LOOP = """
    {setup}
    for x in batches:
        loss = {loss}
        opt_d.zero_grad()
        loss.backward(retain_graph=True)
        opt_d.step()
    """
UNSEEN = program(LOOP.format(setup="from vendor import distance", loss="distance(D(x), x)"))
PERIODIC = """
    for step, x in enumerate(batches):
        if {test}:
            opt_d.zero_grad()
            D(x).sum().backward()
            opt_d.step()
    """
SENTENCE = "only computes"


def test_a_fix_that_rests_on_a_guess_is_unsafe_and_says_what_to_confirm():
    result = gradfix.check_source(UNSEEN)
    (finding,) = result.findings
    assert finding.fix.safety == "unsafe" and result.changes == ()
    assert any("`distance`" in sentence for sentence in finding.assumptions)
    assert finding.fix.effect.startswith("Confirm first that `distance`")


@pytest.mark.parametrize("name", ["distance", "log_metrics", "detach_all", "freeze", "to_numpy"])
def test_a_name_never_overrules_code_in_sight(name):
    helper = f"def {name}(a, b): return (a - b).pow(2).mean()"
    result = gradfix.check_source(program(LOOP.format(setup=helper, loss=f"{name}(D(x), x)")))
    (finding,) = result.findings
    assert (finding.fix.safety, finding.assumptions) == ("safe", ())
    assert [(entry.status, entry.reason, entry.trains) for entry in result.coverage] == [
        ("followed", None, ("D",))
    ]


def test_an_excerpt_is_repaired_with_its_assumptions_listed():
    excerpt = "for x, y in loader:\n    criterion(model(x), y).backward(retain_graph=True)\n"
    excerpt += "    opt.step()\n"
    (finding,) = gradfix.check_source(excerpt, select="GF104").findings
    assert finding.included and finding.assumptions


def test_a_name_that_may_come_from_elsewhere_makes_no_excerpt():
    source = UNSEEN.replace("from vendor import distance", "from vendor import *")
    assert gradfix.check_source(source).changes == ()


@pytest.mark.parametrize(
    ("source", "status", "cause"),
    [
        (UNSEEN, "partial", "`distance`"),
        (program("D(z).sum().backward()\n"), "partial", "no update"),
        (program("def f(loss):\n    loss.backward()\n"), "partial", "caller"),
        (program(PERIODIC.format(test="step > 0 and step % 2 == 0")), "partial", "only one"),
        (program("if False:\n    D(z).sum().backward()\n"), "unreached", "no path"),
    ],
)
def test_a_pass_that_is_not_followed_has_its_cause_and_place(source, status, cause):
    (entry,) = gradfix.check_source(source, filename="a.py").coverage
    assert entry.status == status and cause in entry.reason and "(a.py:" in entry.reason
    assert "backward" in source.splitlines()[entry.line - 1]


@pytest.mark.parametrize("test", ["step % 2 == 0", "step % 2 == 1", "step > 0 and step % 5 == 0"])
def test_a_periodic_pass_that_was_seen_twice_is_followed(test):
    (entry,) = gradfix.check_source(program(PERIODIC.format(test=test))).coverage
    assert entry.status == "followed"


def test_a_spent_budget_shows(monkeypatch):
    from gradfix._interp import budgets

    monkeypatch.setattr(budgets, "STEPS", 20)
    coverage = gradfix.check_source(SOUND).coverage
    assert len(coverage) == 2 and all(entry.status != "followed" for entry in coverage)


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.write("unseen.py", UNSEEN)
    return project


@pytest.mark.parametrize(
    "command",
    [
        *(f"check --output-format {form}" for form in ("text", "concise", "json")),
        *(f"check --output-format {form}" for form in ("sarif", "github", "gitlab")),
        *(f"diff --unsafe-fixes --output-format {form}" for form in ("html", "markdown")),
    ],
)
def test_every_report_lists_the_assumptions(project, command):
    assert SENTENCE in project.run(*command.split()).text


@pytest.mark.parametrize("command", ["check", "diff", "apply"])
def test_the_closing_line_tells_the_coverage(project, command):
    project.write("sound.py", SOUND)
    done = project.run(command)
    assert "Followed 2 of 3 backward passes; `--verbose` says why not." in done.text + done.err
    assert "partial unseen.py:" in project.run(command, "--verbose").err


def test_strict_fails_on_a_pass_that_is_not_followed(project):
    project.write("sound.py", SOUND)
    project.write("unseen.py", UNSEEN.replace("retain_graph=True", ""))
    assert project.run("check").status == 0
    assert project.run("check", "--strict").status == 1
    assert project.run("check", "--strict", "sound.py").status == 0


def test_coverage_as_json(project):
    (entry,) = json.loads(project.run("check", "--output-format", "json").out)["coverage"]
    assert list(entry) == ["path", "cell", "line", "status", "reason", "trains"]
    assert (entry["path"], entry["cell"], entry["trains"]) == ("unseen.py", None, ["D"])
