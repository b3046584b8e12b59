"""A result as JSON, for other programs."""

from __future__ import annotations

import base64
import json
import re

from gradfix._results import Coverage, Finding, Fix, Place, Result

_VERSION = 1
_SURROGATE = re.compile("[\ud800-\udfff]")


def render_json(result: Result) -> str:
    """Pure ASCII, so that it is valid whatever the terminal's encoding."""
    report = {
        "version": _VERSION,
        "findings": [_finding(finding) for finding in result.findings],
        "coverage": [_coverage(entry) for entry in result.coverage],
        "skipped": [
            {**_exact("path", skipped.path), "reason": readable(skipped.reason)}
            for skipped in result.skipped
        ],
    }
    return json.dumps(report, indent=2)


def _finding(finding: Finding) -> dict[str, object]:
    return {
        "id": readable(finding.id),
        "code": finding.code,
        "rule": finding.rule,
        "severity": finding.severity,
        **_place(finding.place),
        "message": readable(finding.message),
        "related": [{**_place(p), "message": readable(p.message)} for p in finding.related],
        "raises": finding.raises and readable(finding.raises),
        "advice": finding.advice and readable(finding.advice),
        "assumptions": list(map(readable, finding.assumptions)),
        "fix": finding.fix and _fix(finding.fix, finding.included),
    }


def _coverage(entry: Coverage) -> dict[str, object]:
    return {
        **_exact("path", entry.path),
        "cell": entry.cell,
        "line": entry.line,
        "status": entry.status,
        "reason": entry.reason and readable(entry.reason),
        "trains": list(map(readable, entry.trains)),
    }


def _place(place: Place) -> dict[str, object]:
    return {
        **_exact("path", place.path),
        "cell": place.cell,
        "line": place.line,
        "column": place.column,
        "end_line": place.end_line,
        "end_column": place.end_column,
    }


def _fix(fix: Fix, included: bool) -> dict[str, object]:
    return {
        "safety": fix.safety,
        "description": readable(fix.description),
        "effect": readable(fix.effect),
        "included": included,
        "requires": [readable(earlier) for earlier in fix.requires],
        **_exact("diff", fix.diff),
    }


def readable(text: str) -> str:
    """Bytes that are not UTF-8 arrive as lone surrogates, which strict parsers reject."""
    return _SURROGATE.sub("\ufffd", text)


def _exact(key: str, text: str) -> dict[str, str]:
    shown = readable(text)
    if shown == text:
        return {key: text}
    data = text.encode(errors="surrogateescape")
    return {key: shown, f"{key}_base64": base64.b64encode(data).decode()}
