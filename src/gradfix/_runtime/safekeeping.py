"""The folder in which a trial run's probe keeps the files that the program changes."""

from __future__ import annotations

import fcntl
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gradfix._results import GradfixError
from gradfix._runtime.undo import PREFIX, put_back

_CACHES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TORCHINDUCTOR_CACHE_DIR")


@contextmanager
def undo_folder(directory: Path) -> Iterator[tuple[Path, int]]:
    """With a descriptor that marks it as in use. So near the files, keeping one is a rename."""
    for left in directory.glob(f"{PREFIX}*"):
        _refuse(left)
    where = directory if os.access(directory, os.W_OK) else None
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=where)).resolve()
    (folder / "log").touch()
    (folder / ".gitignore").write_text("*\n")
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder, lock
    finally:
        if (folder / "log").exists():  # the supervisor was killed, or could not finish
            stuck = put_back(folder)["stuck"]
            if stuck:
                raise GradfixError(
                    f"could not put back {', '.join(stuck[:5])} after the run; "
                    f"what they held is in {folder}"
                )
        os.close(lock)


def _refuse(folder: Path) -> None:
    """Undoing it now might overwrite what the user has made since."""
    with suppress(FileNotFoundError):
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise GradfixError(f"another trial run is under way in {folder.parent}") from None
        finally:
            os.close(lock)
        raise GradfixError(
            f"an earlier trial run was cut off before its files were put back. They are in "
            f"{folder}, whose `log` says where each belongs. Take what you need, and delete it"
        )


def spared(environment: Mapping[str, str], probe: Path, directory: Path) -> list[str]:
    """Folders whose changes stay: devices, the probe's own, and caches of downloads and kernels."""
    caches = [environment.get(name) for name in _CACHES]
    caches.append(f"{environment.get('HOME') or Path.home()}/.cache")
    folders = ["/dev", "/proc", "/sys", str(probe), *filter(None, caches)]
    inductor = str(Path(tempfile.gettempdir()).resolve() / "torchinductor_")
    prefixes = [inductor, *(os.path.realpath(folder) + os.sep for folder in folders)]
    return [p for p in prefixes if not f"{os.path.realpath(directory)}{os.sep}".startswith(p)]
