"""The GitHub action and its example workflows. No runner is at hand, so bash runs its steps."""

import re
import shlex
import shutil
import sys

import pytest
import typer.main
import yaml
from cli.project import FAULTY, SOUND, Project
from review.tools import ROOT, SEARCH_PATH, tool

from gradfix._cli.app import build_app

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
STEPS = {step["id"]: step for step in ACTION["runs"]["steps"]}
EXAMPLES = sorted((ROOT / "docs" / "examples").glob("*.yml"))
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
PLACEHOLDER = "OWNER/gradfix@REF"
DEFAULTS = {"steps.install.outputs.library": "/opt/python/lib"}


def run_step(project, name, context):
    """The run, and the step's outputs."""
    step, outputs = STEPS[name], project.root.parent / "outputs"
    outputs.write_text("")
    for key, value in step["env"].items():
        project.environment[key] = EXPRESSION.sub(
            lambda match: (DEFAULTS | context)[match[1]], value
        )
    project.environment |= {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_OUTPUT": str(outputs),
        "RUNNER_TEMP": str(project.root.parent),
    }
    assert "${{" not in step["run"]  # an input that is pasted into a script could run as code
    done = project.execute(["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]])
    return done, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("runner") / "project")
    for module in ("venv", "pip"):
        project.write(f"{module}.py", "raise SystemExit('the checked code was run')\n")
    done, outputs = run_step(
        project, "install", {"steps.python.outputs.python-path": sys.executable}
    )
    assert done.status == 0, done.err
    return outputs["python"]


@pytest.mark.parametrize(
    ("source", "inputs", "status", "code", "shown"),
    [
        (SOUND, {}, 0, "0", ""),
        (FAULTY, {}, 1, "1", "::warning file=my gan/train.py,line=12,"),
        (FAULTY, {"fail-on-findings": "false"}, 0, "1", "GF101"),
        (FAULTY, {"args": "diff 'my gan' --output-format html"}, 1, "1", "del, ins {"),
        (FAULTY, {"args": "check $HOME", "fail-on-findings": "false"}, 2, "2", "$HOME: no such"),
        (FAULTY, {"args": "check 'open", "fail-on-findings": "false"}, 2, "2", "quotation"),
    ],
    ids=["clean", "findings", "tolerated", "quotes", "nothing expanded", "open quote"],
)
def test_the_steps(project, python, source, inputs, status, code, shown):
    project.write("my gan/train.py", source)
    project.write("typer.py", "raise SystemExit('the checked code was run')\n")
    defaults = {name: entry["default"] for name, entry in ACTION["inputs"].items()}
    context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
    done, outputs = run_step(project, "run", context | {"steps.install.outputs.python": python})
    assert (done.status, outputs) == (status, {"exit-code": code})
    assert shown in done.text + done.err


def test_the_token_reaches_the_bot_by_the_environment_alone(project):
    spy = project.write("spy", '#!/bin/sh\necho "$GH_TOKEN"; echo "$@" >&2\n')
    spy.chmod(0o755)
    context = {"inputs.args": "pr", "inputs.token": "t0ken", "inputs.fail-on-findings": "true"}
    done, _ = run_step(project, "run", context | {"steps.install.outputs.python": str(spy)})
    assert (done.text, "t0ken" in done.err) == ("t0ken\n", False)


def test_actionlint_accepts_the_action_and_the_examples(project):
    actionlint = tool("actionlint")
    project.environment["PATH"] = SEARCH_PATH
    shutil.copy(ROOT / "action.yml", project.root)
    for example in EXAMPLES:  # as a local action, its metadata and inputs are checked too
        text = example.read_text()
        project.write(f".github/workflows/{example.name}", text.replace(PLACEHOLDER, "./"))
    done = project.execute([actionlint])
    assert done.status == 0, done.text + done.err
    mistyped = text.replace(PLACEHOLDER, "./").replace(" args:", " arguments:")
    project.write(".github/workflows/mistyped.yml", mistyped)
    assert 'input "arguments" is not defined' in project.execute([actionlint]).text


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_uses_options_that_exist(example):
    (job,) = yaml.safe_load(example.read_text())["jobs"].values()
    (step,) = [step for step in job["steps"] if step["uses"] == PLACEHOLDER]
    name, *arguments = shlex.split(EXPRESSION.sub("1", step["with"]["args"]))
    command = typer.main.get_command(build_app()).commands[name]
    assert any(command.make_context(name, arguments).params.values())


def test_python_is_told_where_its_library_is(project, tmp_path):
    spy = tmp_path / "spy"
    spy.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    spy.chmod(0o755)
    inputs = {f"inputs.{name}": "" for name in ("args", "token", "fail-on-findings")}
    done, _ = run_step(project, "run", inputs | {"steps.install.outputs.python": str(spy)})
    assert "/opt/python/lib" in str(done)
