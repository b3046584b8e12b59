"""Turns verdicts into the findings that users see."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

from gradfix._engine import remarks
from gradfix._engine.draft import Draft
from gradfix._engine.planner import Verdict
from gradfix._interp import syntax
from gradfix._results import FileChange, Finding, Fix, Place
from gradfix._rewrite.errors import RewriteError
from gradfix._rules.model import Candidate, Promise
from gradfix._source.diffs import unified_diff
from gradfix._source.span import Span


def display_path(path: Path, directory: Path) -> str:
    try:
        return Path(os.path.relpath(path, directory)).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


class Presenter:
    def __init__(self, original: Draft, directory: Path) -> None:
        self._original, self._directory = original, directory

    def path(self, path: Path) -> str:
        return display_path(path, self._directory)

    def place(self, span: Span, message: str = "") -> Place:
        document = self._original.file(span.path).document
        start = document.position(span.line, span.column)
        end = document.position(span.end_line, span.end_column)
        return Place(
            path=display_path(span.path, self._directory),
            line=start.line,
            column=start.column,
            end_line=end.line,
            end_column=end.column,
            cell=start.cell,
            message=message,
            excerpt=start.excerpt,
        )

    def identity(self, verdict: Verdict) -> str:
        """Made of what stays when lines shift: the function, the line's text, which of its like."""
        at = verdict.proposal.report.at
        file = self._original.file(at.path)
        names: list[str] = []
        first, block = 1, file.tree.body
        while scope := syntax.scope_at(block, at.line):
            names, first, block = [*names, scope.name], scope.lineno, scope.body
        scope_so_far = file.document.lines[first - 1 : at.line]
        lines = ["".join(line.split()).partition("#")[0] for line in scope_so_far]
        before = file.document.lines[at.line - 1].encode()[: at.column]
        parts = (
            verdict.proposal.rule.code,
            display_path(at.path, self._original.project.root),
            *names,
            lines[-1],
            lines.count(lines[-1]),
            len(b"".join(before.split())),
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def changes(self, before: Draft, after: Mapping[Path, bytes]) -> tuple[FileChange, ...]:
        pairs = [(path, before.file(path).document.data, after[path]) for path in sorted(after)]
        return tuple(
            FileChange(
                path=display_path(path, self._directory), location=path, before=old, after=new
            )
            for path, old, new in pairs
            if old != new
        )

    def finding(self, verdict: Verdict) -> Finding:
        rule, report = verdict.proposal.rule, verdict.proposal.report
        fix = self._fix(verdict)
        guesses = (verdict.candidate and verdict.candidate.unconfirmed) or report.assumptions
        advice = report.advice
        if advice and verdict.objection:
            advice += f" gradfix found no edit that is sure to work: {verdict.objection}."
        return Finding(
            id=self.identity(verdict),
            code=rule.code,
            rule=rule.name,
            severity=report.severity,
            message=report.message,
            place=self.place(verdict.at),
            related=tuple(self.place(span, text) for span, text in report.story),
            raises=report.raises,
            advice=None if fix else advice,
            assumptions=tuple(f"{_capitalised(guess)}." for guess in dict.fromkeys(guesses)),
            fix=fix,
            included=verdict.is_included,
            flow=report.diagram,
        )

    def _fix(self, verdict: Verdict) -> Fix | None:
        candidate, base = verdict.candidate, verdict.base
        if candidate is None or base is None:
            return None
        try:
            changes = self.changes(base, base.previewed(candidate.edits))
        except RewriteError:  # it passed together with others, and only so
            changes = ()
        effect = _effect(candidate, raises=verdict.proposal.report.raises is not None)
        comments = (
            f"The comment on line {self.place(at).line} may no longer be true."
            for at in remarks.doubtful_comments(base, candidate.edits)
        )
        return Fix(
            safety="safe" if candidate.is_safe else "unsafe",
            description=candidate.description + remarks.moves(base, candidate.edits),
            diff=unified_diff(changes).decode(errors="surrogateescape"),
            effect=" ".join([effect, *candidate.consequences, *dict.fromkeys(comments)]),
            changes=changes,
            requires=tuple(dict.fromkeys(map(self.identity, verdict.requires))),
        )


def _effect(candidate: Candidate, *, raises: bool) -> str:
    if not candidate.is_safe:
        risk = [f"{_capitalised(candidate.risk)}."] if candidate.risk else []
        guesses = "; that ".join(candidate.unconfirmed)
        return " ".join([*risk, *([f"Confirm first that {guesses}."] if guesses else [])])
    if raises or candidate.promise is not Promise.SAME_GRADIENTS:
        return "The program raises without it; with it, each step gets the losses meant for it."
    return "Training's numbers stay the same."


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
