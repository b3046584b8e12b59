"""A call with nothing but paths skips typer, and must not differ from one that typer parses."""

import sys

import pytest
from cli.project import FAULTY


@pytest.mark.parametrize("command", ["check", "diff", "apply"])
@pytest.mark.parametrize(
    "arguments", [[], ["train.py", "old/train.py"], ["--force-exclude", "old/train.py", "train.py"]]
)
def test_it_does_what_the_parsed_call_does(project, command, arguments):
    def outcome(*more):
        project.write("pyproject.toml", '[tool.gradfix]\nexclude = ["old"]\n')
        project.write("train.py", FAULTY)
        project.write("old/train.py", FAULTY)
        return project.run(command, *arguments, *more), project.snapshot()

    plain = outcome()
    assert b"train.py" in plain[0].out
    assert plain == outcome("--")


@pytest.mark.parametrize(("more", "needs_typer"), [([], False), (["--verbose"], True)])
def test_it_loads_no_parser(project, more, needs_typer):
    project.write("train.py", FAULTY)
    command = [sys.executable, "-X", "importtime", "-m", "gradfix", "check", "train.py", *more]
    loaded = {line.rpartition("|")[2].strip() for line in project.execute(command).err.splitlines()}
    assert "gradfix._engine.pipeline" in loaded
    assert ("typer" in loaded) == needs_typer
