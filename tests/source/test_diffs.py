import os
import random
import subprocess

import pytest

from gradfix._results import FileChange, GradfixError
from gradfix._source import diffs
from gradfix._source.diffs import hunks, patch_root, unified_diff


def change(directory, name, before=b"a\n", after=b"b\n"):
    location = (directory / name).resolve()
    location.parent.mkdir(parents=True, exist_ok=True)
    location.write_bytes(before)
    return FileChange(path=name, location=location, before=before, after=after)


def assert_applies(changes, directory):
    command = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"]
    subprocess.run(command, input=unified_diff(changes), cwd=directory, check=True)
    assert [c.location.read_bytes() for c in changes] == [c.after for c in changes]


@pytest.fixture
def repository(tmp_path):
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    return tmp_path


def test_the_usual_form(tmp_path):
    changes = [change(tmp_path, "x.py", b"1\n2\n3\n4\n5", b"1\n2\n3\n4\n6")]
    assert unified_diff(changes) == (
        b"--- a/x.py\n+++ b/x.py\n@@ -2,4 +2,4 @@\n 2\n 3\n 4\n"
        b"-5\n\\ No newline at end of file\n+6\n\\ No newline at end of file\n"
    )
    assert unified_diff([change(tmp_path, "x.py", b"a", b"a")]) == b""


def test_awkward_bytes_apply_exactly(repository):
    pieces = [b"a\n", b"a\n", b"b\r\n", b"\n", b"\r", b"\x0c", b"\xe9", b"\xe2\x80\xa8", b"-- x\n"]
    pieces += [b"++ y\n", b"\\ z\n", b"\xef\xbb\xbf", b"@@\n"]
    chance = random.Random(0)
    changes = []
    for number in range(300):
        before = chance.choices(pieces, k=chance.randrange(40))
        after = list(before)
        for _ in range(3):
            at = chance.randint(0, len(after))
            after[at : at + chance.randrange(3)] = chance.choices(pieces, k=chance.randrange(3))
        changes.append(change(repository, f"{number}.py", b"".join(before), b"".join(after)))
    assert_applies(changes, repository)


@pytest.mark.parametrize(
    "name", ["a b.py", "é.py", "a\tb.py", "a\nb.py", 'a"\\.py', os.fsdecode(b"\xe9.py")]
)
def test_odd_names(repository, name):
    assert_applies([change(repository, name)], repository)


@pytest.mark.parametrize("names", [["x.py"], ["gan/x.py"], ["a.py", "gan/x.py"]])
def test_applies_in_a_subfolder(repository, names):
    assert_applies([change(repository / "gan", name) for name in names], repository / "gan")


def test_a_file_outside_is_named_from_the_repositorys_root(repository):
    changes = [change(repository / "a/b", "x.py"), change(repository / "a/b", "../y.py")]
    assert patch_root(changes) == repository
    assert_applies(changes, repository)


def test_a_file_outside_any_repository(tmp_path):
    changes = [change(tmp_path / "here", "../there/y.py")]
    assert_applies(changes, patch_root(changes))


def test_a_wrong_patch_is_never_handed_out(tmp_path, monkeypatch):
    monkeypatch.setattr(diffs, "hunks", lambda old, new: "@@ -1,1 +1,1 @@\n-a\n+c\n")
    with pytest.raises(GradfixError, match="does not read back"):
        unified_diff([change(tmp_path, "x.py")])


@pytest.mark.parametrize("changed", [0, 1, 250, 498, 499])
def test_a_change_among_many_like_lines_keeps_its_place_and_context(changed):
    old = ["x = net.forward(x)\n"] * 500
    new = [*old[:changed], "x = net(x)\n", *old[changed + 1 :]]
    header, *body = hunks(old, new).splitlines()
    above, below = min(changed, 3), min(499 - changed, 3)
    assert header.startswith(f"@@ -{changed - above + 1},")
    assert "".join(line[0] for line in body) == " " * above + "-+" + " " * below
