import os
import subprocess

import pytest

from gradfix._results import GradfixError
from gradfix._source.discovery import discover, project_root


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(root, *paths, **options):
    files = discover([root / path for path in paths or ["."]], **options).files
    return [file.relative_to(root).as_posix() for file in files]


def test_finds_scripts_and_notebooks_outside_environments(tmp_path):
    make(tmp_path, "b.py", "a.ipynb", "c.txt", "env/cartpole.py", "node_modules/x.py")
    make(tmp_path, "v/pyvenv.cfg", "v/x.py", "conda/conda-meta/h", "conda/x.py")
    make(tmp_path, ".ipynb_checkpoints/a.ipynb", ".git/x.py")
    assert found(tmp_path) == ["a.ipynb", "b.py", "env/cartpole.py"]


def test_an_ending_may_be_in_capitals(tmp_path):
    make(tmp_path, "GAN.IPYNB", "TRAIN.PY")
    assert found(tmp_path) == ["GAN.IPYNB", "TRAIN.PY"]


def test_what_is_named_is_taken(tmp_path):
    make(tmp_path, ".git/HEAD", "run", "out/deep/x.py", "v/pyvenv.cfg", "v/site-packages/p/m.py")
    (tmp_path / ".gitignore").write_text("out/\nrun\n")
    (tmp_path / "v/.gitignore").write_text("*\n")
    paths = ["run", "out/deep", "v/site-packages/p", "./run"]
    everything = ["out/deep/x.py", "run", "v/site-packages/p/m.py"]
    assert found(tmp_path, *paths) == everything
    assert found(tmp_path, *paths, excluded=lambda path: True) == everything
    assert discover([tmp_path / path for path in paths]).named == {tmp_path / "run"}


def test_exclusions_prune_the_walk(tmp_path):
    make(tmp_path, "a.py", "b.py", "old/c.py")
    assert found(tmp_path, excluded=lambda path: path.name in {"old", "b.py"}) == ["a.py"]


@pytest.mark.parametrize(
    "patterns",
    [
        "build/\n*.py[cod]\n# a.py\n",
        "/a.py\r\nsub/b.py  \r\n",
        "*\n!*/\n!a.py\n",
        "*.py\n!sub/\n",
        "sub/*\n!sub/build\n",
        "**/build\nsub/**/b.py\n",
        "sub/**\n!sub/a.py\n",
        "[\n\\\n!\n/\n[z-a].py\n\\#c.py\n?.py\n",
    ],
)
def test_agrees_with_git(tmp_path, patterns):
    for folder in [".", "build", "sub", "sub/build", "sub/deep"]:
        make(tmp_path / folder, "a.py", "b.py", "#c.py", "local.py")
    subprocess.run(["git", "init", "-q", "--template="], cwd=tmp_path, check=True)
    make(tmp_path, ".git/info/exclude")
    (tmp_path / ".git/info/exclude").write_text("local.py\n")
    (tmp_path / ".gitignore").write_bytes(patterns.encode())
    (tmp_path / "sub/deep/.gitignore").write_text("!local.py\n/a.py\n")
    command = ["git", "-c", "core.excludesFile=", "ls-files", "-o", "--exclude-standard", "*.py"]
    listed = subprocess.check_output(command, cwd=tmp_path, text=True).split()
    assert sorted(found(tmp_path)) == listed
    assert sorted(found(tmp_path, "sub")) == [name for name in listed if name.startswith("sub/")]


def test_a_nested_repository_has_its_own_rules(tmp_path):
    make(tmp_path, "a.py", "clone/.git/HEAD", "clone/a.py")
    (tmp_path / ".gitignore").write_text("a.py\n")
    assert found(tmp_path) == ["clone/a.py"]


def test_links(tmp_path):
    root = tmp_path / "project"
    make(tmp_path, "project/a.py", "elsewhere/b.py")
    links = {"same.py": "a.py", "loop": ".", "self.py": "self.py", "out": "../elsewhere"}
    for name, target in {**links, "out.py": "../elsewhere/b.py"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe.py")
    discovery = discover([root])
    assert discovery.files == (root / "a.py",)
    assert [path.name for path, _ in discovery.problems] == ["out", "out.py", "pipe.py", "self.py"]
    assert discover([root / "out"]).files == (tmp_path / "elsewhere/b.py",)


def test_a_missing_path_is_a_wrong_call(tmp_path):
    with pytest.raises(GradfixError, match="gone: no such file"):
        discover([tmp_path / "gone"])


@pytest.mark.parametrize(
    ("others", "file", "root"),
    [
        (["p/.git/HEAD"], "p/a/b/x.py", "p"),
        (["p/.git/HEAD", "p/a/pyproject.toml"], "p/a/b/x.py", "p/a"),
        (["p/setup.py", "p/a/__init__.py", "p/a/b/setup.py"], "p/a/b/x.py", "p"),
        (["p/a/__init__.py", "p/a/b/__init__.py"], "p/a/b/x.py", "p/a"),
        (["p/setup.py", "p/site-packages/a/__init__.py"], "p/site-packages/a/x.py", None),
        ([".git/HEAD"], "p/x.py", "p"),
    ],
)
def test_project_root(tmp_path, monkeypatch, others, file, root):
    monkeypatch.setenv("HOME", str(tmp_path))
    make(tmp_path, file, *others)
    expected = tmp_path / root if root else (tmp_path / file).parent
    assert project_root(tmp_path / file) == expected
    assert project_root((tmp_path / file).parent) == expected
