"""Turns what the probe has written down into what the engine takes."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import Any

from gradfix._engine.options import Observed
from gradfix._interp import syntax
from gradfix._interp.facts import Facts, Sighting, SiteKey, site_key
from gradfix._runtime.marks import Version
from gradfix._runtime.run import Frame, Run
from gradfix._source.document import Document
from gradfix._source.reading import UnreadableError, read_bytes
from gradfix._source.span import Span


class Places:
    """From places in the version that ran to those in the saved files."""

    def __init__(self, version: Version) -> None:
        self._version = version
        self._saved, self._ran = cache(self._read), cache(self._parse)
        self._origins = cache(self._align)

    def _read(self, path: Path) -> list[str]:
        try:
            return Document.from_bytes(path, read_bytes(path)).lines
        except UnreadableError:
            return []

    def _parse(self, path: Path) -> tuple[ast.Module, dict[Span, ast.expr]]:
        source = self._version.sources.get(path)
        try:
            tree = ast.parse(source.run if source else "\n".join(self._saved(path)))
        except (SyntaxError, ValueError, RecursionError):
            tree = ast.Module([], [])
        return tree, {Span.of(path, n): n for n in syntax.walk(tree) if isinstance(n, ast.expr)}

    def _align(self, path: Path) -> dict[int, int]:
        ran = self._version.sources[path].shown.split("\n")
        blocks = SequenceMatcher(None, ran, self._saved(path), autojunk=False).get_opcodes()
        return {
            at + 1: max(min(old + at - start, old_end - 1), 0) + 1
            for _, start, end, old, old_end in blocks
            for at in range(start, end)
        }

    def key(self, site: str) -> SiteKey | None:
        span = _span(site)
        tree, nodes = self._ran(span.path)
        return site_key(span.path, tree, nodes[span]) if span in nodes else None

    def line(self, path: Path, number: int) -> Span | None:
        """All the code on it. None for a file that gradfix cannot read."""
        number = self._origins(path).get(number, 1) if path in self._version.sources else number
        if not self._ran(path)[1] or number > len(self._saved(path)):
            return None
        text = self._saved(path)[number - 1].encode()
        return Span(path, number, len(text) - len(text.lstrip()), number, len(text.rstrip()))

    def is_new(self, path: Path, number: int) -> bool:
        """Whether a fix has written this line."""
        source = self._version.sources.get(path)
        return source is not None and source.shown.split("\n")[number - 1] not in self._saved(path)

    def span(self, place: str | Mapping[str, Any] | None) -> Span | None:
        """Of a site or of a frame, as the probe writes them."""
        if not isinstance(place, str):
            return self.line(Path(place["path"]), place["line"]) if place else None
        span = _span(place)
        is_exact = span.path not in self._version.sources and self._ran(span.path)[1]
        return span if is_exact else self.line(span.path, span.line)


def _span(site: str) -> Span:
    *numbers, path = site.split(":", 4)
    line, column, end_line, end_column = map(int, numbers)
    return Span(Path(path), line, column, end_line, end_column)


def stacks(run: Run) -> list[list[Frame]]:
    """Of the backward passes and the steps."""
    records = (record for record in run.sightings if record["event"] == "stack")
    return [[Frame(Path(path), *rest) for path, *rest in record["frames"]] for record in records]


def observed(run: Run, places: Places, earlier: Observed | None = None) -> Observed | None:
    """None if none of the project's code has run. A later run adds to an earlier one."""
    files = [Path(record["path"]) for record in run.sightings if record["event"] == "loaded"]
    training = [stack for stack in stacks(run) if stack]
    outermost = [*training, *([list(run.failure.stack)] if run.failure else [])]
    if not files:
        return earlier
    start = next((stack[-1] for stack in outermost if stack), Frame(files[0], 0, "<module>"))
    now = Observed(
        start=(start.path, "" if start.function == "<module>" else start.function),
        files=frozenset(files),
        training=frozenset((frame.path, frame.function) for stack in training for frame in stack),
        facts=Facts(_sightings(run, places)),
    )
    if earlier is None:
        return now
    return replace(
        earlier,
        files=earlier.files | now.files,
        training=earlier.training | now.training,
        facts=Facts({**earlier.facts.sightings, **now.facts.sightings}),
    )


def _sightings(run: Run, places: Places) -> dict[SiteKey, list[list[Sighting]]]:
    """Each site as one process has seen it."""
    witnesses: dict[str, int] = {}
    by_site: dict[str, list[Sighting]] = {}
    for record in run.sightings:
        site = record.get("site")
        if site is None or witnesses.setdefault(site, record["pid"]) != record["pid"]:
            continue
        if record["event"] == "varies":
            by_site[site] = [Sighting(0, (), None, False)]
        else:
            fields = (record[name] for name in Sighting._fields)
            by_site.setdefault(site, []).append(Sighting(*fields))
    by_key: dict[SiteKey, list[list[Sighting]]] = {}
    for site, sightings in by_site.items():
        if key := places.key(site):
            by_key.setdefault(key, []).append(sightings)
    return by_key
