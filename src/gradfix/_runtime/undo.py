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
    stuck = []
    size = sum(len(line) + 1 for line in lines)
    for line in reversed(lines):
        entry = json.loads(line)
        try:
            _undo(entry, folder)
        except OSError:
            stuck.append(entry["path"])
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
        case "renamed" if not is_there and os.path.lexists(entry["to"]):
            Path(entry["to"]).rename(path)
        case "folder" if not is_there:
            path.mkdir()
            path.chmod(entry["mode"])
        case "link":
            path.unlink(missing_ok=True)
            path.symlink_to(entry["to"])
