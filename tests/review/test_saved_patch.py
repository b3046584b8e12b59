"""`diff --output` and `apply --patch`."""

import re

import pytest
from cli.project import DETACH, FAULTY, FORWARD, RETAIN, SOUND, broken, notebook


@pytest.fixture
def patch(project):
    for name in ("a.py", "b.py"):
        project.write(name, FAULTY)
    return project.run("diff").out


def apply(project, patch, *options):
    return project.run("apply", "--patch", "-", *options, stdin=patch)


def test_a_saved_patch_gives_the_bytes_of_apply(project):
    spellings = {
        "plain.py": str.encode,
        "with space.py": lambda text: text.replace("\n", "\r\n").encode(),
        'tab\t"é".py': lambda text: text.rstrip("\n").encode("utf-8-sig"),
        "latin.py": lambda text: f"# coding: latin-1\n{text}# é\f\n".encode("latin-1"),
        "deep/gan.ipynb": lambda text: notebook(text).encode(),
    }
    for name, spelled in spellings.items():
        project.write(name, spelled(FAULTY)).chmod(0o750)
    saved = project.run("diff", "--output", "../fixes.patch")
    assert (saved.status, saved.out) == (1, b"")
    assert (project.root.parent / "fixes.patch").read_bytes() == project.run("diff").out
    assert project.run("apply", "--patch", "../fixes.patch").status == 0
    assert project.snapshot() == {name: spelled(SOUND) for name, spelled in spellings.items()}
    assert (project.root / "plain.py").stat().st_mode & 0o777 == 0o750


def test_no_change_empties_an_old_patch(project):
    project.write("a.py", SOUND)
    project.write("fixes.patch", "old")
    assert project.run("diff", "-o", "fixes.patch").status == 0
    assert project.read("fixes.patch") == ""
    assert project.run("apply", "--patch", "fixes.patch").status == 0


@pytest.mark.parametrize(
    ("output", "message"),
    [("a.py", "would replace the code"), ("no/folder", "cannot write"), ("", "names no file")],
)
def test_an_output_that_will_not_do(project, output, message):
    project.write("a.py", FAULTY)
    done = project.run("diff", "--output", output)
    assert (done.status, project.snapshot()) == (2, {"a.py": FAULTY.encode()})
    assert message in done.err


def test_hunks_may_be_deleted(project, patch):
    pieces = re.split(rb"(?m)^(?=@@ |--- )", patch)[1:]
    header_a, _, forward_a, header_b, _, _ = pieces
    assert apply(project, header_a + forward_a + header_b).status == 0
    assert (project.read("a.py"), project.read("b.py")) == (broken(DETACH, RETAIN), FAULTY)


def test_lines_may_have_shifted(project, patch):
    project.write("a.py", "# A GAN.\n\n" + FAULTY)
    assert apply(project, patch).status == 0
    assert project.read("a.py") == "# A GAN.\n\n" + SOUND


def test_one_hunk_that_no_longer_fits_stops_all(project, patch):
    project.write("b.py", broken(DETACH, FORWARD))
    before = project.snapshot()
    done = apply(project, patch)
    assert (done.status, done.out, project.snapshot()) == (2, b"", before)
    assert "b.py: the hunk for line 8 no longer fits. Nothing was changed." in done.err


def test_a_read_only_file_stops_all(project, patch):
    (project.root / "b.py").chmod(0o444)
    done = apply(project, patch)
    assert (done.status, project.read("a.py")) == (2, FAULTY)
    assert "b.py: it is read-only" in done.err


def test_a_dry_run_only_tries_it(project, patch):
    done = apply(project, patch, "--dry-run")
    assert (done.status, done.out, project.read("a.py")) == (1, patch, FAULTY)


@pytest.mark.parametrize(
    "arguments", [["missing.patch"], ["-", "a.py"], ["-", "--select", "GF101"]]
)
def test_a_wrong_call(project, patch, arguments):
    done = project.run("apply", "--patch", *arguments, stdin=patch)
    assert (done.status, project.read("a.py")) == (2, FAULTY)
