"""Puts back the files that a trial run has changed. `probe/files.py` writes the log.

The supervisor loads this file too, so it uses the standard library only.
"""

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

PREFIX = ".gradfix-trial-"


def put_back(folder: Path) -> dict[str, list[str]]:
    """The paths `restored`, `removed` and `stuck`. The folder stays only if some are stuck."""
    log = folder / "log"
    lines = log.read_bytes().split(b"\n")[:-1]
    first: dict[str, str] = {}  # what each path's earliest entry is
    stuck: list[str] = []
    size = sum(len(line) + 1 for line in lines)
    for line in reversed(lines):
        entry = json.loads(line)
        names = [entry["path"], *([entry["to"]] if entry["kind"] == "renamed" else [])]
        try:
            if any(
                f"{a}/".startswith(f"{b}/") or b.startswith(f"{a}/") for a in names for b in stuck
            ):
                raise OSError("it builds on a step that has failed")
            _undo(entry, folder)
        except OSError:
            stuck += [name for name in names if name not in stuck]
        first[entry["path"]], size = entry["kind"], size - len(line) - 1
        if not stuck:
            os.truncate(log, size)  # so that no entry is undone twice, if this is killed
    if not stuck:
        shutil.rmtree(folder, ignore_errors=True)
    paths = sorted(first.keys() - set(stuck))
    there = {path for path in paths if os.path.lexists(path)}
    return {
        "restored": [path for path in paths if path in there and first[path] != "absent"],
        "removed": [path for path in paths if path not in there and first[path] == "absent"],
        "stuck": stuck,
    }


def _undo(entry: dict[str, Any], folder: Path) -> None:
    path, kept = Path(entry["path"]), folder / entry.get("kept", "")
    is_there = os.path.lexists(path)
    match entry["kind"]:
        case "absent" if path.is_dir() and not path.is_symlink():
            with suppress(OSError):  # something else has put a file there
                path.rmdir()
        case "absent" if is_there:
            path.unlink()
        case "moved" if kept.exists():
            shutil.move(kept, path)
        case "copied":
            shutil.copyfile(kept, path)
            with suppress(PermissionError):  # it is somebody else's
                shutil.copystat(kept, path)
        case "renamed" if os.path.lexists(entry["to"]):
            _rename_back(Path(entry["to"]), path, entry["inode"], folder)
        case "folder" if not is_there:
            path.mkdir()
            path.chmod(entry["mode"])
        case "link":
            path.unlink(missing_ok=True)
            path.symlink_to(entry["to"])


def _rename_back(moved: Path, path: Path, inode: int, folder: Path) -> None:
    if os.path.lexists(path):
        if path.lstat().st_ino == inode:  # the renaming had failed
            return
        if moved.lstat().st_ino != inode:
            raise OSError("which of the two is the old one is not known")
        shutil.move(path, folder / os.urandom(6).hex())  # made out of the probe's sight
    moved.rename(path)
