"""Findings and changed texts, in the protocol's terms."""

from __future__ import annotations

import ast
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from gradfix._results import Finding, Place
from gradfix._source.parsing import parse
from gradfix._source.reading import UnreadableError
from gradfix._source.text import LINE_END, lines_with_ends, splices_between


def range_of(place: Place, codec: PositionCodec) -> types.Range:
    """Of its first line only: a whole loop in red would hide the rest."""
    is_short = place.end_line == place.line
    start, end = place.column - 1, place.end_column - 1 if is_short else len(place.excerpt)
    return types.Range(
        *(
            types.Position(place.line - 1, codec.client_num_units(place.excerpt[:at]))
            for at in (start, end)
        )
    )


def diagnostic(finding: Finding, folder: Path, codec: PositionCodec) -> types.Diagnostic:
    lines = [finding.message]
    lines += [f"PyTorch raises: {finding.raises}"] if finding.raises else []
    lines += [f"Assumes: {sentence}" for sentence in finding.assumptions]
    lines += [finding.advice] if finding.advice else []
    story = [
        types.DiagnosticRelatedInformation(
            types.Location((folder / place.path).resolve().as_uri(), range_of(place, codec)),
            place.message,
        )
        for place in finding.related
    ]
    is_error = finding.severity == "error"
    return types.Diagnostic(
        range=range_of(finding.place, codec),
        message="\n".join(lines),
        severity=types.DiagnosticSeverity.Error if is_error else types.DiagnosticSeverity.Warning,
        code=finding.code,
        source="gradfix",
        related_information=story,
    )


def text_edits(before: str, after: str, codec: PositionCodec) -> list[types.TextEdit]:
    def position(offset: int) -> types.Position:
        *above, line = LINE_END.split(before[:offset])
        return types.Position(len(above), codec.client_num_units(line))

    return [
        types.TextEdit(types.Range(position(start), position(end)), text)
        for start, end, text in splices_between(before, after)
    ]


def with_suppression(text: str, finding: Finding) -> str | None:
    """On the first line of the finding that can take a comment."""
    lines = lines_with_ends(text)
    for at in range(finding.line - 1, min(finding.place.end_line + 3, len(lines))):
        code = lines[at].rstrip("\r\n")
        line = f"{code}  # gradfix: ignore[{finding.rule}]{lines[at][len(code) :]}"
        changed = "".join([*lines[:at], line, *lines[at + 1 :]])
        if _meaning(changed) == _meaning(text):
            return changed
    return None


def _meaning(text: str) -> str | None:
    try:
        return ast.dump(parse(text))
    except UnreadableError:
        return None
