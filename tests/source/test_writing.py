import errno
import os
from pathlib import Path

import pytest

from gradfix._results import FileChange
from gradfix._source.writing import write_changes


@pytest.fixture
def changes(tmp_path):
    for name in "abcd":
        (tmp_path / name).write_bytes(b"old\r\n")
    return [
        FileChange(path=name, location=tmp_path / name, before=b"old\r\n", after=b"new\r\n")
        for name in "abcd"
    ]


def contents(folder):
    return {path.name: path.read_text().strip() for path in folder.iterdir()}


def reasons(outcome):
    return {change.path: reason for change, reason in outcome.left}


def fail_replacing(monkeypatch, error, when):
    replace = Path.replace

    def failing(source, target):
        if when(source, target):
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)


def test_mode_and_symlink_are_kept(tmp_path, changes):
    (tmp_path / "a").rename(tmp_path / "real")
    (tmp_path / "a").symlink_to("real")
    (tmp_path / "real").chmod(0o751)
    assert write_changes(changes).written == tuple(changes)
    assert (tmp_path / "a").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new\r\n"
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o751
    assert contents(tmp_path) == dict.fromkeys([*"abcd", "real"], "new")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_the_owner_is_kept(tmp_path, changes):
    os.chown(tmp_path / "a", 1234, 4321)
    write_changes(changes)
    status = (tmp_path / "a").stat()
    assert (status.st_uid, status.st_gid) == (1234, 4321)


def test_a_stale_file_holds_back_only_what_is_tied_to_it(tmp_path, changes):
    a, b, c, _ = (change.location for change in changes)
    c.write_text("edited")
    outcome = write_changes(changes, [[a, b], [b, c]])
    assert contents(tmp_path) == {"a": "old", "b": "old", "c": "edited", "d": "new"}
    assert reasons(outcome) == {
        "a": "its fix also needs c",
        "b": "its fix also needs c",
        "c": "it changed since it was read",
    }


def test_read_only_and_deleted_files_are_left(tmp_path, changes):
    (tmp_path / "a").chmod(0o444)
    (tmp_path / "b").unlink()
    outcome = write_changes(changes, [])
    assert contents(tmp_path) == {"a": "old", "c": "new", "d": "new"}
    assert reasons(outcome)["a"] == "it is read-only"
    assert "no such file" in reasons(outcome)["b"]


def test_a_full_disk_changes_nothing(tmp_path, changes, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    assert reasons(write_changes(changes))["a"] == "no space left on device"
    assert contents(tmp_path) == dict.fromkeys("abcd", "old")


def test_a_late_failure_is_rolled_back(tmp_path, changes, monkeypatch):
    fail_replacing(monkeypatch, OSError(errno.EBUSY, "Busy"), lambda _, to: to.name == "c")
    outcome = write_changes(changes)
    assert (outcome.written, reasons(outcome)["c"]) == ((), "busy")
    assert contents(tmp_path) == dict.fromkeys("abcd", "old")


def test_an_interrupt_is_rolled_back(tmp_path, changes, monkeypatch):
    fail_replacing(monkeypatch, KeyboardInterrupt(), lambda _, to: to.name == "c")
    with pytest.raises(KeyboardInterrupt):
        write_changes(changes)
    assert contents(tmp_path) == dict.fromkeys("abcd", "old")


def test_a_failed_rollback_is_owned_up_to(tmp_path, changes, monkeypatch):
    def after_the_first(source, target):
        return (tmp_path / "a").read_bytes() == b"new\r\n"

    fail_replacing(monkeypatch, OSError(errno.EIO, "Broken"), after_the_first)
    assert "holds part of a fix" in reasons(write_changes(changes))["a"]
