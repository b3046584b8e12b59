"""Before the program changes a file, keeps what is needed to put it back.

Each entry goes into the log before the change is made, under a lock that all processes share.
`_runtime/undo.py` reads the log backwards.
"""

from __future__ import annotations

import fcntl
import functools
import json
import os
import shutil
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from .imports import after_import

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LARGEST_MAP = 64 << 20  # that is copied
_F_GETPATH = 50  # macOS


def protect(folder: str, spared: list[str]) -> None:
    keeper = _Keeper(Path(folder), tuple(spared))
    handlers: dict[str, Callable[..., None]] = {
        "open": lambda path, _, flags: keeper.opening(path, flags),
        "os.truncate": lambda path, _: keeper.opening(path, os.O_WRONLY),
        "os.remove": keeper.removing,
        "os.rmdir": keeper.removing,
        "os.mkdir": lambda path, _, within: keeper.making(path, within),
        "os.symlink": lambda _, path, within: keeper.making(path, within),
        "os.link": lambda _, path, __, within: keeper.making(path, within),
        "os.rename": keeper.renaming,
    }

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in handlers and (event != "open" or arguments[2] & _WRITING):
            keeper.alone(handlers[event], arguments)

    sys.addaudithook(hook)
    _open_by_whole_path()

    def guard(owner: Any, name: str, position: int, keyword: str) -> None:
        """For what writes from C++ or Rust, which Python's audit does not see."""
        function = getattr(owner, name, None)

        def save(*args: Any, **kwargs: Any) -> Any:
            path = args[position] if len(args) > position else kwargs.get(keyword)
            if isinstance(path, (str, os.PathLike)):
                hook("open", (path, "w", os.O_WRONLY | os.O_CREAT | os.O_TRUNC))
            return function(*args, **kwargs)  # type: ignore[misc]

        if function is not None:
            setattr(owner, name, functools.wraps(function)(save))

    def guard_torch(torch: Any) -> None:
        guard(torch._C.PyTorchFileWriter, "__init__", 1, "")
        for name in ("ScriptModule", "ScriptFunction"):
            for method in ("save", "_save_for_mobile"):
                guard(getattr(torch._C, name), method, 1, "filename")

    after_import("torch", guard_torch)
    after_import("safetensors", lambda module: guard(module, "serialize_file", 1, "filename"))
    after_import("numpy", _map_privately)


def _open_by_whole_path() -> None:
    """The audit is not told of `dir_fd`."""
    open_descriptor = os.open

    def whole(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        if dir_fd is not None and flags & _WRITING:
            return open_descriptor(_entry(path, dir_fd), flags, mode)
        return open_descriptor(path, flags, mode, dir_fd=dir_fd)

    os.supports_dir_fd.add(whole)
    os.open = whole


def _map_privately(numpy: Any) -> None:
    """A data set is often mapped for writing, NumPy's default, and then only read."""
    make = numpy.memmap.__new__

    def __new__(
        cls: Any, filename: Any, dtype: Any = "u1", mode: str = "r+", *a: Any, **k: Any
    ) -> Any:
        with suppress(OSError, TypeError):
            if mode in ("r+", "readwrite") and Path(filename).stat().st_size > _LARGEST_MAP:
                mode = "c"
        return make(cls, filename, dtype, mode, *a, **k)

    numpy.memmap.__new__ = __new__


class _Keeper:
    def __init__(self, folder: Path, spared: tuple[str, ...]) -> None:
        self._folder, self._spared = folder, spared
        self._settled: set[Path] = set()  # what stands there now is the run's own, or is kept
        self._busy = threading.local()
        self._log = -1

    def alone(self, handler: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        """If this raises, Python does not make the change."""
        if getattr(self._busy, "value", False) or isinstance(arguments[0], int):
            return
        self._busy.value = True
        try:
            log = os.open(self._folder / "log", os.O_WRONLY | os.O_APPEND)
            try:
                fcntl.flock(log, fcntl.LOCK_EX)
                self._log = log
                handler(*arguments)
            finally:
                fcntl.flock(log, fcntl.LOCK_UN)  # a child that was forked meanwhile shares it
                os.close(log)
        finally:
            self._busy.value = False

    def opening(self, name: Any, flags: int) -> None:
        path = Path(os.path.realpath(os.fsdecode(name)))
        if self._is_exempt(path):
            return
        if not os.path.lexists(path):
            if flags & os.O_CREAT:
                self._note("absent", path)
        elif not path.is_file() or flags & os.O_EXCL or not os.access(path, os.W_OK):
            return
        elif not (flags & os.O_TRUNC and self._move_aside(path)):
            kept = self._new_name(path)
            shutil.copy2(path, kept)
            self._note("copied", path, kept=kept.name)
        if flags & os.O_CREAT or path.exists():
            self._settled.add(path)

    def _move_aside(self, path: Path) -> bool:
        """Cheaper than a copy. An empty file takes its place."""
        mode, kept = stat.S_IMODE(path.stat().st_mode), self._new_name(path)
        if not os.access(path.parent, os.W_OK):
            return False
        self._note("moved", path, kept=kept.name)
        try:
            path.rename(kept)
        except OSError:  # on another file system
            return False
        path.touch()
        path.chmod(mode)
        return True

    def making(self, name: Any, within: int | None) -> None:
        path = _entry(name, within)
        if not self._is_exempt(path) and not os.path.lexists(path):
            self._note("absent", path)

    def removing(self, name: Any, within: int | None) -> None:
        path = _entry(name, within)
        if not self._is_exempt(path):
            self._keep_entry(path)
        self._settled.discard(path)

    def renaming(self, source: Any, target: Any, *within: int | None) -> None:
        old, new = _entry(source, within[0]), _entry(target, within[1])
        if not os.path.lexists(old):
            return
        is_plain = not os.path.lexists(new) or (os.access(new, os.W_OK) and not new.is_symlink())
        if old in self._settled and is_plain:  # as when a save goes by way of a draft
            self.opening(new, os.O_CREAT | os.O_TRUNC)
            self._settled.discard(old)
            return
        if not self._is_exempt(new):
            self._keep_entry(new)
            self.making(new, None)
        if not (self._is_exempt(old) and self._is_exempt(new)):
            self._note("renamed", old, to=str(new), inode=old.lstat().st_ino)
            # What comes to stand there may be an old file, which a later write must not reach.
            self._settled = {p for p in self._settled if {old, new}.isdisjoint((p, *p.parents))}

    def _keep_entry(self, path: Path) -> None:
        if path.is_symlink():
            self._note("link", path, to=os.readlink(path))  # noqa: PTH115
        elif path.is_dir():
            self._note("folder", path, mode=stat.S_IMODE(path.stat().st_mode))
        elif path.is_file():
            kept = self._new_name(path)
            try:
                os.link(path, kept)
            except OSError:
                shutil.copy2(path, kept)
            self._note("moved", path, kept=kept.name)

    def _is_exempt(self, path: Path) -> bool:
        if self._folder in (path, *path.parents):
            raise PermissionError(f"gradfix keeps your files in {self._folder} during this run")
        return str(path).startswith(self._spared) or path in self._settled

    def _new_name(self, path: Path) -> Path:
        """With no ending, so that a program which prunes `*.pt` does not find it."""
        return self._folder / f"{os.urandom(6).hex()}-{path.name[-50:].replace('.', '_')}"

    def _note(self, kind: str, path: Path, **fields: object) -> None:
        line = (json.dumps({"kind": kind, "path": str(path), **fields}) + "\n").encode()
        if os.write(self._log, line) < len(line):
            raise OSError("gradfix cannot keep a copy of this file; is the disk full?")


def _entry(name: Any, within: int | None) -> Path:
    """The name itself, not what a link of that name leads to."""
    path = Path(os.fsdecode(name))
    if within is not None and within >= 0:
        if sys.platform == "linux":
            path = f"/proc/self/fd/{within}" / path
        else:
            path = os.fsdecode(fcntl.fcntl(within, _F_GETPATH, bytes(1024)).rstrip(b"\0")) / path
    return Path(os.path.realpath(path.parent)) / path.name
