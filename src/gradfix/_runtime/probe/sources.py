"""Makes Python run the planned text of a file in place of what is on disk.

The file keeps its name and place, so paths relative to it still work. Its cached bytecode is
neither read nor written.
"""

from __future__ import annotations

import builtins
import linecache
import os
import runpy
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import decode_source
from pathlib import Path
from types import CodeType
from typing import Any

from . import sites
from .journal import Journal
from .places import own_files


def serve(
    texts: dict[str, dict[str, str]], observed: list[str], marker: str, journal: Journal
) -> None:
    sources = _Sources(texts, observed, journal)
    _define_marker(marker, journal)
    read_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        return sources.code(loader.path) or read_code(loader, name)

    def compile_file(source: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return sources.code(path) or compile(source, path, *args, dont_inherit=True, **kwargs)

    setattr(SourceFileLoader, "get_code", get_code)  # noqa: B010
    vars(runpy)["compile"] = compile_file  # how a spawned worker loads the main script
    sys.path_hooks.insert(0, _MainScript(sources).claim)


def _define_marker(name: str, journal: Journal) -> None:
    seen: set[int] = set()

    def mark(number: int) -> None:
        if number not in seen:
            seen.add(number)
            journal.write("mark", number=number)

    # So that torch.compile calls it while tracing, instead of breaking the graph.
    vars(mark)["_dynamo_marked_constant"] = True
    setattr(builtins, name, mark)


class _Sources:
    def __init__(
        self, texts: dict[str, dict[str, str]], observed: list[str], journal: Journal
    ) -> None:
        self._texts = {_identity(path): entry for path, entry in texts.items()}
        self._texts.pop(None, None)
        self._observed, self._journal = set(observed), journal

    def has(self, path: str) -> bool:
        return _identity(path) in self._texts or self._is_observed(path)

    def _is_observed(self, path: str) -> bool:
        is_candidate = bool(self._observed) and "site-packages" not in str(path)
        return is_candidate and os.path.realpath(path) in self._observed

    def code(self, path: str) -> CodeType | None:
        entry = self._texts.get(_identity(path))
        text = None
        if entry is not None:
            # Tracebacks and TorchScript read the source from here. With no time, it never expires.
            lines = [line + "\n" for line in entry["shown"].split("\n")]
            linecache.cache[path] = (len(entry["shown"]), None, lines, path)
            text = entry["run"]
        if not self._is_observed(path):
            return None if text is None else compile(text, path, "exec", dont_inherit=True)
        own_files[path] = real = os.path.realpath(path)
        self._journal.write("loaded", path=real)
        text = decode_source(Path(path).read_bytes()) if text is None else text
        code: CodeType = sites.observed(text, real, path)
        return code


def _identity(path: str) -> tuple[int, int] | None:
    """The same through any link or spelling of the path."""
    with suppress(OSError, ValueError):
        status = os.stat(path)  # noqa: PTH116
        return status.st_dev, status.st_ino
    return None


class _MainScript:
    """Python reads `python train.py` in C, unless a path hook takes the file for an archive.

    It then puts the file on `sys.path` and imports `__main__` from it. This class plays that
    archive, and puts everything back as a plain script would find it.
    """

    def __init__(self, sources: _Sources) -> None:
        self._sources = sources
        self._path = ""

    def claim(self, path: str) -> Any:
        has_begun = self._path or hasattr(sys.modules.get("__main__"), "__file__")
        if has_begun or sys._getframe().f_back is not None or not self._sources.has(path):
            raise ImportError(path)
        self._path = path
        return self

    def find_spec(self, name: str, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, origin=self._path) if name == "__main__" else None

    def load_module(self, name: str) -> None:
        raise ImportError(name)

    def get_code(self, name: str) -> CodeType:
        return compile("__loader__.run(globals())", __file__, "exec", dont_inherit=True)

    def run(self, namespace: dict[str, Any]) -> None:
        path = self._path
        sys.path_importer_cache.pop(path, None)
        sys.path.remove(path)
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, str(Path(path).resolve().parent))
        loader = SourceFileLoader("__main__", path)
        namespace.update(__loader__=loader, __spec__=None, __package__=None, __file__=path)
        exec(self._sources.code(path) or "", namespace)
