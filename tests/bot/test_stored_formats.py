"""Markers and seals outlive the version that wrote them, so these samples must keep reading."""

import hashlib

import pytest

from gradfix._bot import commits
from gradfix._bot.forges.github import GitHub
from gradfix._bot.markers import Marker, read_marker
from gradfix._bot.proposal import MOST_FIXES

LINE = "<!-- gradfix:v1 text=00ff fixes=0a1b,2c3d -->"
MARKER = Marker(frozenset({"2c3d", "0a1b"}), "00ff")


def test_version_1_is_written_so():
    assert str(MARKER) == LINE


@pytest.mark.parametrize(
    "body",
    [LINE, f"A note.\r\n{LINE}\r\nMore.", LINE.replace(" -->", " later=a=b stray -->")],
)
def test_version_1_is_read(body):
    assert read_marker(body) == MARKER


@pytest.mark.parametrize("body", ["", f"+{LINE}", f" {LINE}", f"`{LINE}`", LINE[:-4]])
def test_quoted_or_damaged_markers_do_not_count(body):
    assert read_marker(body) is None


def test_the_longest_marker_leaves_room_for_text():
    fixes = frozenset(f"{number:016x}" for number in range(MOST_FIXES))
    assert len(str(Marker(fixes))) < GitHub.BODY_LIMIT / 3


def test_the_seal_covers_the_whole_commit():
    content = b"tree 1\nparent 2\nauthor a <a> 3 +0000\ncommitter c <c> 4 +0000\n\nFix\n\n"
    seal = hashlib.sha256(content).hexdigest()[:32]
    commit = content + f"Gradfix-Seal: v1 {seal}\n".encode()
    assert commits.is_sealed(commit)
    for part in (b"tree 1", b"parent 2", b"<a>", b"<c> 4", b"Fix"):
        assert not commits.is_sealed(commit.replace(part, part + b"0"))
    assert not commits.is_sealed(content)
    assert not commits.is_sealed(commit + b"More\n")
