"""The hooks, installed and run by the real pre-commit."""

import shutil
import sys

from cli.project import FAULTY, SOUND, UNSAFE, Project, notebook
from review.tools import ROOT


def test_both_hooks(project, tmp_path):
    # A copy, so that the test sees the work tree whether or not it is committed.
    hooks = Project(tmp_path / "gradfix")
    shutil.copytree(ROOT / "src", hooks.root / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(ROOT / name, hooks.root)
    hooks.commit()

    project.write("pyproject.toml", '[tool.gradfix]\nexclude = ["vendor/"]\n')
    project.write("train.py", FAULTY)
    project.write("gan.ipynb", notebook(FAULTY))
    project.write("vendor/theirs.py", FAULTY)
    project.write("unsafe.py", UNSAFE)
    project.git("add", ".")
    project.write("unstaged.py", FAULTY)
    project.environment["PRE_COMMIT_HOME"] = str(tmp_path / "cache")
    done = project.execute([sys.executable, "-m", "pre_commit", "try-repo", str(hooks.root)])

    assert done.status == 1, done.text + done.err
    apply, check = done.text.split("- hook id: gradfix-")[1:]  # try-repo sorts them by id
    assert check.startswith("check\n- exit code: 1")
    assert "unsafe.py:16:" in check and "Found 1 " in check
    assert "files were modified by this hook" in apply and "Fixed 6 findings in 2 files" in apply
    assert (project.read("train.py"), project.read("gan.ipynb")) == (SOUND, notebook(SOUND))
    assert project.read("vendor/theirs.py") == project.read("unstaged.py") == FAULTY
