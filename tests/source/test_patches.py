"""Reading a patch that a person may have edited."""

import pytest

from gradfix._results import GradfixError
from gradfix._source.patches import changes_of

SOURCE = b"if a:\n    b\nc\nd\n"
HUNK = "@@ -2,3 +2,3 @@\n     b\n-c\n+C\n d\n"


def patch(name="a.py", hunks=HUNK):
    return f"--- a/{name}\n+++ b/{name}\n{hunks}".encode()


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    (root / ".git").mkdir(parents=True)
    for path in (root / "a.py", root / ".git" / "config", tmp_path / "outside.py"):
        path.write_bytes(SOURCE)
    (root / "link.py").symlink_to(tmp_path / "outside.py")
    (root / "up").symlink_to(tmp_path)
    return root


@pytest.mark.parametrize(
    "text",
    [
        patch(),
        b"Looks right to me.\n- a remark\n\n" + patch() + b"\n\n",
        b"diff --git a/a.py b/a.py\nindex 1111111..2222222 100644\n" + patch(),
        b"\xef\xbb\xbf" + patch().replace(b"\n", b"\r\n"),
        patch().replace(b"a/a.py", b"a.py").replace(b"b/a.py", b"a.py"),
        patch(hunks=HUNK.replace("+C", "+X")) + patch(hunks=HUNK.replace("-c", "-X")),
    ],
)
def test_spellings_of_one_patch(root, text):
    (change,) = changes_of(text, root)
    assert (change.path, change.before, change.after) == (
        "a.py",
        SOURCE,
        SOURCE.replace(b"c", b"C"),
    )


def test_a_patch_and_a_file_both_saved_on_windows(root):
    (root / "a.py").write_bytes(SOURCE.replace(b"\n", b"\r\n"))
    (change,) = changes_of(patch().replace(b"\n", b"\r\n"), root)
    assert change.after == b"if a:\r\n    b\r\nC\r\nd\r\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (patch("../outside.py"), "leads out of the project"),
        (patch("link.py"), "leads out of the project"),
        (patch("up/outside.py"), "leads out of the project"),
        (patch(".git/config"), "belongs to git"),
        (patch("gone.py"), "gone.py: cannot be read"),
        (patch("a\0.py"), "is not a path"),
        (b"--- /dev/null\n+++ b/new.py\n@@ -0,0 +1 @@\n+a\n", "creates, deletes or renames"),
        (b"old mode 100644\nnew mode 100755\n" + patch(), "more than its lines"),
        (patch().replace(b"b/a.py", b"b/b.py"), "renames a.py to b.py"),
        (patch(hunks=HUNK.removesuffix(" d\n")), "damaged"),
        (patch(hunks=HUNK + "-e\n+E\n"), "outside any hunk"),
        (patch(hunks="@@ -1,3 +1,2 @@\n if a:\n-    b\n c\n"), "a.py would be left broken"),
        (patch().decode().encode("utf-16"), "UTF-16"),
        (b"<html></html>", "not a unified diff"),
    ],
)
def test_a_patch_that_is_refused(root, text, message):
    with pytest.raises(GradfixError, match=message):
        changes_of(text, root)


def test_an_absolute_path_is_refused(root):
    with pytest.raises(GradfixError, match="leads out of the project"):
        changes_of(patch(root.parent / "outside.py"), root)


@pytest.mark.parametrize(
    ("source", "hunks", "message"),
    [
        (b"\n" + SOURCE * 2, HUNK, "fits in several places"),
        (SOURCE.replace(b"c", b"C") + SOURCE, HUNK, "applied already"),
        (SOURCE + b"e\n", "@@ -3,2 +3,3 @@\n c\n d\n+e\n", "applied already"),
    ],
)
def test_a_hunk_never_lands_on_a_lookalike(root, source, hunks, message):
    (root / "a.py").write_bytes(source)
    with pytest.raises(GradfixError, match=message):
        changes_of(patch(hunks=hunks), root)
