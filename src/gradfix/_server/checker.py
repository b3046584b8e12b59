"""Checks a document as the editor has it, and keeps the project parsed between checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gradfix._engine.choosing import only
from gradfix._engine.options import Options
from gradfix._engine.pipeline import run_source
from gradfix._engine.settings import load_settings
from gradfix._results import Finding, GradfixError, Result
from gradfix._rules.catalog import NAMES
from gradfix._source.encoding import decode, encode
from gradfix._source.project import SourceFile


@dataclass(frozen=True)
class Snapshot:
    """The open documents at one moment, and the one to check."""

    path: Path
    texts: Mapping[Path, str]

    @property
    def text(self) -> str:
        return self.texts[self.path]


@dataclass
class Checker:
    """For one thread at a time."""

    _parsed: dict[Path, SourceFile] = field(default_factory=dict)

    def check(self, snapshot: Snapshot, options: Options | None = None) -> Result:
        unsaved = {path: encode(text) for path, text in snapshot.texts.items()}
        options = replace(
            options or Options(),
            workers=1,
            directory=snapshot.path.parent,
            unsaved=unsaved,
            parsed=self._parsed,
        )
        if load_settings(snapshot.path, NAMES).excludes(snapshot.path):
            return Result()
        return run_source(unsaved[snapshot.path], snapshot.path.name, options)

    def with_fix(self, snapshot: Snapshot, finding: Finding) -> str | None:
        """The text with this fix, and those that it builds on."""
        assert finding.fix is not None
        changes = finding.fix.changes
        if not changes or changes[0].before != encode(snapshot.text):
            is_unsafe = finding.fix.safety == "unsafe"

            def plan(rejected: frozenset[str]) -> Result:
                return self.check(snapshot, Options(unsafe_fixes=is_unsafe, rejected=rejected))

            try:
                changes = only({finding.id}, plan).changes
            except GradfixError:
                return None
        return decode(changes[0].after) if changes else None

    def with_safe_fixes(self, snapshot: Snapshot, result: Result) -> str | None:
        if any(f.included and f.fix and f.fix.safety == "unsafe" for f in result.findings):
            result = self.check(snapshot, Options(unsafe_fixes=False))
        return decode(result.changes[0].after) if result.changes else None
