"""Lists the backward passes of the checked files, and says how far the runs followed each."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping

from gradfix._autograd.coverage import Followed
from gradfix._engine import seeds
from gradfix._engine.analysis import Analysis
from gradfix._engine.findings import Presenter
from gradfix._interp import syntax
from gradfix._interp.entries import Entry
from gradfix._interp.records import Gap
from gradfix._results import Coverage, Place
from gradfix._source.project import SourceFile
from gradfix._source.span import Span


def of_file(
    file: SourceFile, analyses: Mapping[Entry, Analysis], presenter: Presenter
) -> Iterator[Coverage]:
    """A pass that several runs came to is followed only if all of them followed it."""
    seen: dict[Span, list[Followed]] = {}
    for analysis in analyses.values():
        for site, followed in analysis.followed.items():
            if site.path == file.path:
                seen.setdefault(site, []).append(followed)
    written = {
        site for site in _written(file) if not any(site in a.lookalikes for a in analyses.values())
    }
    for site in sorted(written | seen.keys()):
        runs, place = seen.get(site, []), presenter.place(site)
        gap = (
            next((run.gap for run in runs if run.gap), None)
            if runs
            else _why_unreached(site, analyses)
        )
        yield Coverage(
            path=place.path,
            cell=place.cell,
            line=place.line,
            status="unreached" if not runs else "partial" if gap else "followed",
            reason=gap and f"{gap.reason} ({_where(presenter.place(gap.at))})",
            trains=tuple(dict.fromkeys(name for run in runs for name in run.trains)),
        )
    for cell, source, reason in file.document.left_out:
        yield from of_unread(presenter.path(file.path), source, reason, cell)


def of_unread(path: str, text: str, reason: str, cell: int | None = None) -> Iterator[Coverage]:
    """For code that does not parse: the lines that look like a backward pass."""
    for number, line in enumerate(text.splitlines(), 1):
        if seeds.calls_backward(line.partition("#")[0]):
            place = Place(
                path=path, cell=cell, line=number, column=1, end_line=number, end_column=1
            )
            why = f"it cannot be read: {reason} ({_where(place)})"
            yield Coverage(path=path, cell=cell, line=number, status="unreached", reason=why)


def _where(place: Place) -> str:
    return f"{place.path}:{'' if place.cell is None else f'cell {place.cell}:'}{place.line}"


def _written(file: SourceFile) -> Iterator[Span]:
    imported = {
        alias.asname or alias.name
        for node in syntax.walk(file.tree)
        if isinstance(node, ast.ImportFrom) and (node.module or "").endswith("autograd")
        for alias in node.names
        if alias.name in ("grad", "backward")
    }
    for node in syntax.walk(file.tree):
        if isinstance(node, ast.Call) and _is_pass(node.func, imported):
            yield Span.of(file.path, node)
        elif isinstance(node, ast.ClassDef) and "training_step" in syntax.definitions(node):
            step = syntax.definitions(node)["training_step"][-1]
            if {"backward", "manual_backward"}.isdisjoint(syntax.called_names(node)):
                yield Span.of(file.path, step)


def _is_pass(callee: ast.expr, imported: set[str]) -> bool:
    if isinstance(callee, ast.Name):
        return callee.id in imported
    if not isinstance(callee, ast.Attribute):
        return False
    is_query = callee.attr == "grad" and syntax.last_name(callee.value) == "autograd"
    return is_query or callee.attr in ("backward", "manual_backward")


def _why_unreached(site: Span, analyses: Mapping[Entry, Analysis]) -> Gap:
    for entry, analysis in analyses.items():
        is_near = entry.path == site.path or any(path == site.path for path, _ in analysis.visited)
        if analysis.gap is not None and is_near:
            return Gap(f"the analysis stopped short: {analysis.gap.reason}", analysis.gap.at)
    return Gap("no path that gradfix followed leads to a backward pass here", site)
