"""`check --changed-since`."""

import shutil

import pytest
from cli.project import DETACH, broken

SOURCE = broken(DETACH)


@pytest.fixture(autouse=True)
def history(project):
    for name in ("old.py", "committed.py", "staged.py", "sub/édited .py", "gone.py", "later.py"):
        project.write(name, SOURCE)
    project.write("python2.py", "print 'old'\n")
    project.commit()


def test_nothing_changed(project):
    done = project.run("check", "--changed-since", "HEAD")
    assert (done.status, done.err) == (0, "Not shown: 6 findings in files unchanged since HEAD.\n")


def test_every_kind_of_change_counts_but_not_those_on_the_other_branch(project):
    project.git("branch", "work")
    project.write("later.py", SOURCE + "# on main\n")
    project.commit()
    project.git("switch", "--quiet", "work")
    project.write("committed.py", SOURCE + "# on the branch\n")
    project.git("rm", "--quiet", "gone.py")
    project.commit()
    for name in ("staged.py", "sub/édited .py", "untracked.py"):
        project.write(name, SOURCE + "# changed\n")
    project.git("add", "staged.py")
    names = ["committed.py", "staged.py", "sub/édited .py", "untracked.py"]
    assert project.found("--changed-since", "main") == [(name, "GF101") for name in names]
    assert project.found("--changed-since", "main", folder="sub") == [("édited .py", "GF101")]
    assert project.found("--changed-since", "main", "old.py") == []


def test_exclusions_still_hold(project):
    project.write("pyproject.toml", '[tool.gradfix]\nexclude = ["vendor/"]\n')
    project.write("vendor/new.py", SOURCE)
    assert project.found("--changed-since", "HEAD") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--changed-since=nowhere"], "git knows no commit `nowhere`; in a shallow clone"),
        (["--changed-since=--output=x"], "git knows no commit"),
        (["--changed-since="], "names no revision"),
        (["--changed-since=HEAD", "-"], "cannot be combined"),
    ],
)
def test_a_wrong_call(project, arguments, message):
    done = project.run("check", *arguments)
    assert (done.status, done.out) == (2, b"")
    assert message in done.err


def test_without_a_repository_or_without_git(project):
    project.environment["PATH"] = str(project.root)
    assert "cannot run git" in project.run("check", "--changed-since", "HEAD").err
    shutil.rmtree(project.root / ".git")
    assert "needs a git repository" in project.run("check", "--changed-since", "HEAD").err
