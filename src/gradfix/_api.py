"""The public functions. The engine is imported on first use, to keep start-up quick."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gradfix._engine.options import Options
from gradfix._results import GradfixError, Result

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
Rules = str | Iterable[str]


def check_paths(
    paths: Paths = ".",
    *,
    select: Rules | None = None,
    ignore: Rules = (),
    unsafe_fixes: bool | None = None,
) -> Result:
    """Check files and folders. Nothing is written; `Result.changes` holds what would be."""
    from gradfix._engine.pipeline import run

    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return run([Path(path) for path in listed], _options(select, ignore, unsafe_fixes))


def fix_paths(
    paths: Paths = ".",
    *,
    select: Rules | None = None,
    ignore: Rules = (),
    unsafe_fixes: bool | None = None,
) -> Result:
    """Check files and folders, and write the fixes: all of them or, raising an error, none."""
    from gradfix._source.writing import write_changes

    result = check_paths(paths, select=select, ignore=ignore, unsafe_fixes=unsafe_fixes)
    if left := write_changes(result.changes).left:
        raise GradfixError("; ".join(f"{change.path}: {reason}" for change, reason in left))
    return result


def check_source(
    source: str,
    *,
    filename: str = "<string>",
    select: Rules | None = None,
    ignore: Rules = (),
    unsafe_fixes: bool | None = None,
) -> Result:
    """Check a string. If `filename` exists, the string stands in for that file in its project."""
    from gradfix._engine.pipeline import run_source
    from gradfix._source.encoding import encode

    result = run_source(encode(source), filename, _options(select, ignore, unsafe_fixes))
    for skipped in result.skipped:
        if skipped.failure:
            raise GradfixError(f"{skipped.path}: {skipped.reason}")
    return result


def fix_source(
    source: str,
    *,
    filename: str = "<string>",
    select: Rules | None = None,
    ignore: Rules = (),
    unsafe_fixes: bool | None = None,
) -> str:
    """The string with its fixes made."""
    from gradfix._source.encoding import decode

    result = check_source(
        source, filename=filename, select=select, ignore=ignore, unsafe_fixes=unsafe_fixes
    )
    if not result.changes:
        return source
    return "\ufeff" * source.startswith("\ufeff") + decode(result.changes[0].after)


def _options(select: Rules | None, ignore: Rules, unsafe_fixes: bool | None) -> Options:
    def listed(rules: Rules) -> tuple[str, ...]:
        return (rules,) if isinstance(rules, str) else tuple(rules)

    chosen = None if select is None else listed(select)
    return Options(select=chosen, ignore=listed(ignore), unsafe_fixes=unsafe_fixes)


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext gradfix`."""
    from gradfix._notebook import Explainer

    shell.user_ns_hidden["_gradfix"] = explain = Explainer(shell).after_cell
    shell.events.register("post_run_cell", explain)


def unload_ipython_extension(shell: Any) -> None:
    """Called by `%unload_ext gradfix`."""
    shell.events.unregister("post_run_cell", shell.user_ns_hidden.pop("_gradfix"))
