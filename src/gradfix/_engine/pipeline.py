"""From paths to a result: find the files, group them into jobs, run those, gather the findings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from gradfix._engine.coverage import of_unread
from gradfix._engine.findings import display_path
from gradfix._engine.garbage import collected_between_runs
from gradfix._engine.job import Choices, Job
from gradfix._engine.options import Options
from gradfix._engine.seeds import may_hold_seed
from gradfix._engine.settings import load_settings, resolve_rules
from gradfix._engine.stack import deep_recursion
from gradfix._engine.workers import run_jobs
from gradfix._results import Result, Skipped
from gradfix._rules.catalog import NAMES
from gradfix._source.discovery import Discovery, discover, possible_callers, project_root, require
from gradfix._source.imports import ImportGraph
from gradfix._source.project import Project
from gradfix._source.reading import first_mention, is_notebook
from gradfix._torch.libraries.catalog import LIBRARIES
from gradfix._torch.library import Torch

# Up to this size every file is parsed, so that each broken one is named. Beyond it, a file is
# parsed only if it is named outright, may hold a fault, or leads to or from one that may.
_BYTES_PARSED_ANYWAY = 1_000_000


def run(paths: Sequence[Path], options: Options) -> Result:
    directory = (options.directory or Path.cwd()).resolve()
    by_root: dict[Path, list[Path]] = {}
    for path in paths:
        require(directory / path if options.directory else path)
        by_root.setdefault(project_root(directory / path), []).append(path)
    results, seen = [], set[Path]()
    for root, own in sorted(by_root.items()):
        given = [directory / path if options.directory else path for path in own]
        choices = _choices(_common_folder([directory / path for path in own]), directory, options)
        found = discover(given, choices.settings.excludes)
        found = replace(found, files=tuple(file for file in found.files if file not in seen))
        seen.update(found.files)
        results.append(_run_project(root, found, possible_callers(root), {}, choices, options))
    return _merged(results, len(seen))


def run_source(data: bytes, filename: str, options: Options) -> Result:
    """Check these bytes as if they stood in that file. Without one on disk, they stand alone."""
    directory = (options.directory or Path.cwd()).resolve()
    path = (directory / filename).resolve()
    root = project_root(path) if path.is_file() else path.parent
    others = possible_callers(root) if path.is_file() else ()
    found = Discovery((path,), frozenset({path}), ())
    choices = _choices(path.parent, directory, options)
    return _merged([_run_project(root, found, others, {path: data}, choices, options)], 1)


def _common_folder(paths: Sequence[Path]) -> Path:
    first = paths[0].resolve()
    folders = (first, *first.parents) if first.is_dir() else first.parents
    return next(f for f in folders if all(path.resolve().is_relative_to(f) for path in paths))


def _choices(start: Path, directory: Path, options: Options) -> Choices:
    settings = load_settings(start, NAMES)
    if options.select is not None:
        codes = resolve_rules(options.select, NAMES)
    else:
        codes = (frozenset(NAMES) if settings.select is None else settings.select) - settings.ignore
    unsafe = settings.unsafe_fixes if options.unsafe_fixes is None else options.unsafe_fixes
    if options.errors_only is not None:
        settings = replace(settings, errors_only=options.errors_only)
    codes -= resolve_rules(options.ignore, NAMES)
    return Choices(
        settings, codes, unsafe, options.rejected, directory, options.observed, options.distrusted
    )


def _run_project(
    root: Path,
    found: Discovery,
    others: Sequence[Path],
    given: Mapping[Path, bytes],
    choices: Choices,
    options: Options,
) -> Result:
    project = Project(
        root,
        dict.fromkeys((*found.files, *others)),
        {**options.unsaved, **given},
        LIBRARIES,
        options.parsed,
    )
    parsed_anyway = _parsed_anyway(project, found)
    with deep_recursion(), collected_between_runs():
        jobs = list(_jobs(project, found, choices, parsed_anyway))
        results = run_jobs(jobs, options.workers, options.on_progress)
        for path in parsed_anyway.difference(*(job.parsed_anyway for job in jobs)):
            project.parsed(path)
    problems = [
        *found.problems,
        *((p, project.problems[p]) for p in found.files if p in project.problems),
    ]
    skipped = [Skipped(path=display_path(p, choices.directory), reason=why) for p, why in problems]
    unread = [
        entry
        for path, why in problems
        if path in project.problems
        for entry in of_unread(display_path(path, choices.directory), _as_text(project, path), why)
    ]
    merged = _merged([*results, Result(skipped=tuple(skipped), coverage=tuple(unread))], 0)
    named = {display_path(path, choices.directory) for path in found.named}
    training = {entry.path for entry in unread}

    def judged(entry: Skipped) -> Skipped:
        is_named = entry.path in named and _is_whole_file(entry)
        return replace(
            entry, failure=entry.failure or is_named, has_backward=entry.path in training
        )

    return replace(merged, skipped=tuple(map(judged, merged.skipped)))


def _as_text(project: Project, path: Path) -> str:
    """Enough to find ASCII words in a file of any encoding, UTF-16 too."""
    data = project.data(path) or first_mention(path, b"backward(")
    return data.replace(b"\0", b"").decode("ascii", errors="replace")


def _is_whole_file(skipped: Skipped) -> bool:
    return not skipped.reason.startswith(("cell ", "line "))


def _parsed_anyway(project: Project, found: Discovery) -> set[Path]:
    is_small = sum(len(project.data(path)) for path in found.files) <= _BYTES_PARSED_ANYWAY
    return {p for p in found.files if is_small or p in found.named or b"\0" in project.data(p)}


def _jobs(
    project: Project, found: Discovery, choices: Choices, parsed_anyway: set[Path]
) -> Iterator[Job]:
    checked = frozenset(found.files)
    graph = ImportGraph(project, Torch().owns)
    start = choices.observed and choices.observed.start[0]
    if choices.observed and start in graph.imports:
        graph.link(choices.observed.start[0], choices.observed.files)
    relevant = graph.used(graph.users(checked))  # all that may run together with checked code
    waiting = dict.fromkeys(
        path
        for path in project.paths
        if path in relevant
        if path == start
        or may_hold_seed(
            project.data(path),
            is_checked=path in checked,
            skips_prose=path not in parsed_anyway and not is_notebook(path),
        )
    )
    while waiting:
        component = graph.component(next(iter(waiting)))
        seeds = sorted(component & waiting.keys())
        for path in seeds:
            del waiting[path]
        yield Job(project, graph, choices, checked, seeds, component & parsed_anyway)


def _merged(results: Sequence[Result], files_checked: int) -> Result:
    findings = [finding for result in results for finding in result.findings]
    changes = [change for result in results for change in result.changes]
    notes = [note for result in results for note in result.notes]
    followed = [entry for result in results for entry in result.coverage]
    skipped = {entry for result in results for entry in result.skipped}
    return Result(
        findings=tuple(
            sorted(findings, key=lambda f: (f.path, f.place.cell or 0, f.line, f.column, f.code))
        ),
        skipped=tuple(sorted(skipped, key=lambda entry: (entry.path, entry.reason))),
        changes=tuple(sorted(changes, key=lambda change: change.path)),
        notes=tuple(
            sorted(notes, key=lambda note: (note.place.path, note.place.cell or 0, note.place.line))
        ),
        files_checked=files_checked,
        coverage=tuple(
            sorted(followed, key=lambda entry: (entry.path, entry.cell or 0, entry.line))
        ),
    )
