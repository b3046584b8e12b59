"""From the shared parameters to a run of the engine."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gradfix._cli.console import Console
from gradfix._cli.progress import progress_bar
from gradfix._engine.choosing import only
from gradfix._engine.options import Options
from gradfix._report.order import by_weight
from gradfix._report.summary import render_notes, render_skipped
from gradfix._results import GradfixError, Result
from gradfix._runtime.gate import Gate
from gradfix._source.reading import describe

if TYPE_CHECKING:
    from gradfix._cli.observing import Observer
    from gradfix._report.anchors import Anchors

_STDIN = "-"


@dataclass(frozen=True)
class Request:
    """The shared parameters, in the order in which every command declares them."""

    paths: Sequence[str] | None
    select: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    unsafe_fixes: bool | None = None
    stdin_filename: str | None = None
    workers: int | None = None
    verbose: bool = False
    force_exclude: bool = False
    observing: Gate | None = None
    errors_only: bool | None = None
    only: frozenset[str] = frozenset()  # the ids of the fixes to make

    def __post_init__(self) -> None:
        if "" in (self.paths or ()):  # an unset shell variable must not come to mean everything
            raise GradfixError("a path is empty")
        if self.reads_stdin and len(self.paths or ()) > 1:
            raise GradfixError("`-` cannot be combined with other paths")
        if self.stdin_filename is not None and not self.reads_stdin:
            raise GradfixError("--stdin-filename needs `-` as the path")
        if self.reads_stdin and self.observing:
            raise GradfixError("--run needs files: it cannot be combined with `-`")
        if self.select and not _words(self.select):
            raise GradfixError("--select names no rule")
        if self.workers is not None and self.workers < 1:
            raise GradfixError("--workers must be at least 1")

    @property
    def reads_stdin(self) -> bool:
        return _STDIN in (self.paths or ())

    @property
    def has_choices(self) -> bool:
        """Whether it says anything about which fixes to make."""
        named = (self.paths, self.select, self.ignore, self.observing, self.errors_only, self.only)
        return any(named) or self.force_exclude or self.unsafe_fixes is not None

    @cached_property
    def stdin(self) -> bytes:
        return read_stdin()

    @property
    def options(self) -> Options:
        return Options(
            select=_words(self.select) or None,
            ignore=_words(self.ignore),
            unsafe_fixes=self.unsafe_fixes,
            errors_only=self.errors_only,
            workers=self.workers,
        )

    def run(self) -> Result:
        result = only(self.only, self.analyse) if self.only else self.analyse()
        self.remark(result)
        return result

    def analyse(self, rejected: frozenset[str] = frozenset()) -> Result:
        options = replace(self.options, rejected=rejected)
        result = self._observer.analyse(options) if self._observer else self._read(options)
        return replace(result, findings=by_weight(result.findings))

    @cached_property
    def _observer(self) -> "Observer | None":
        if self.observing is None:
            return None
        from gradfix._cli.observing import Observer

        return Observer(self.observing, self._read)

    def _read(self, options: Options) -> Result:
        from gradfix._engine.pipeline import run, run_source

        if self.reads_stdin:
            is_wanted = self._is_wanted(Path(self._stdin_name))
            return run_source(self.stdin, self._stdin_name, options) if is_wanted else Result()
        paths = list(filter(self._is_wanted, map(Path, self.paths or ["."])))
        with progress_bar(Console.err()) as on_progress:
            return run(paths, replace(options, on_progress=on_progress))

    def remark(self, result: Result) -> None:
        """Say on standard error what was passed over."""
        console = Console.err()
        console.print(render_skipped(result, console.style))
        if self.verbose:
            console.print(render_notes(result, console.style))

    def anchors(self) -> "Anchors":
        from gradfix._report.anchors import Anchors

        given = {Path(self._stdin_name).resolve(): self.stdin} if self.reads_stdin else {}
        return Anchors(Path.cwd().resolve(), given)

    @property
    def _stdin_name(self) -> str:
        return self.stdin_filename or "stdin.py"

    def _is_wanted(self, path: Path) -> bool:
        if not self.force_exclude:
            return True
        from gradfix._engine.settings import load_settings
        from gradfix._rules.catalog import NAMES

        path = Path(os.path.realpath(path))
        return not load_settings(path, NAMES).excludes(path)


def read_stdin() -> bytes:
    try:
        return sys.stdin.buffer.read() if sys.stdin else b""
    except OSError as error:
        raise GradfixError(f"cannot read standard input: {describe(error)}") from error


def _words(lists: Sequence[str] | None) -> tuple[str, ...]:
    return tuple(word for entry in lists or () for word in entry.replace(",", " ").split())
