"""A result as SARIF 2.1.0, for code scanning services and editors."""

from __future__ import annotations

import base64
import json
import os
from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol
from urllib.parse import quote

from gradfix._report.anchors import Anchors, account, in_cell
from gradfix._report.as_json import readable
from gradfix._results import FileChange, Finding, Fix, Place, Result, Skipped
from gradfix._source.encoding import split_bom
from gradfix._source.text import LINE_END, splices_between
from gradfix._version import __version__

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_ROOT = "SRCROOT"
# In a message, braces mark a placeholder and square brackets a link.
_LITERAL = str.maketrans({"{": "{{", "}": "}}", "[": "\\[", "]": "\\]"})

_Object = dict[str, object]


class Described(Protocol):
    @property
    def code(self) -> str: ...
    @property
    def name(self) -> str: ...
    @property
    def summary(self) -> str: ...
    @property
    def explanation(self) -> str: ...


def render_sarif(result: Result, anchors: Anchors, rules: Sequence[Described]) -> str:
    driver = {"name": "gradfix", "version": __version__, "rules": [_rule(rule) for rule in rules]}
    invocation = {
        "executionSuccessful": not any(s.failure or s.has_backward for s in result.skipped),
        "toolExecutionNotifications": [_notification(s, anchors) for s in result.skipped],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "originalUriBaseIds": {_ROOT: {"uri": anchors.root.as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(finding, anchors) for finding in result.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(rule: Described) -> _Object:
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": _message(rule.summary),
        "fullDescription": _message(rule.summary),
        "help": {**_message(rule.explanation), "markdown": rule.explanation},
    }


def _notification(skipped: Skipped, anchors: Anchors) -> _Object:
    artifact = _artifact(anchors.path(skipped.path))
    return {
        "level": "error" if skipped.failure or skipped.has_backward else "warning",
        "message": _message(skipped.reason),
        "locations": [{"physicalLocation": {"artifactLocation": artifact}}],
    }


def _result(finding: Finding, anchors: Anchors) -> _Object:
    entry: _Object = {
        "ruleId": finding.code,
        "level": finding.severity,
        "message": _message("\n".join(account(finding))),
        "locations": [_location(finding.place, anchors)],
        # GitHub reads only the second.
        "partialFingerprints": {
            "gradfixId/v1": finding.id,
            "primaryLocationLineHash": f"{finding.id}:1",
        },
    }
    if story := [_location(place, anchors) for place in finding.related]:
        entry["relatedLocations"] = [{"id": n, **stop} for n, stop in enumerate(story, 1)]
        entry["codeFlows"] = [{"threadFlows": [{"locations": [{"location": s} for s in story]}]}]
    if fix := finding.fix:
        entry["properties"] = {"fixSafety": fix.safety, "fixRequires": list(fix.requires)}
        if _stands_alone(fix, anchors):
            warning = "" if fix.safety == "safe" else "Unsafe: "
            description = _message(f"{warning}{fix.description}. {fix.effect}")
            changes = [_change(change, anchors) for change in fix.changes]
            entry["fixes"] = [{"description": description, "artifactChanges": changes}]
    return entry


def _stands_alone(fix: Fix, anchors: Anchors) -> bool:
    """SARIF cannot order fixes, and a viewer would make this one without its prerequisites."""
    fits = all(change.before == anchors.data(change.path) for change in fix.changes)
    return bool(fix.changes) and fits and not fix.requires


def _location(place: Place, anchors: Anchors) -> _Object:
    at = anchors.of(place)
    region = {"startLine": at.line, "endLine": at.end_line}
    if at.columns:
        region |= {"startColumn": at.columns[0], "endColumn": at.columns[1]}
    entry: _Object = {
        "physicalLocation": {"artifactLocation": _artifact(at.path), "region": region}
    }
    if place.message:
        entry["message"] = _message(in_cell(place, place.message))
    return entry


def _artifact(path: str) -> _Object:
    if Path(path).is_absolute():
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(os.fsencode(path)), "uriBaseId": _ROOT}


def _message(text: str) -> _Object:
    return {"text": readable(text).translate(_LITERAL)}


def _change(change: FileChange, anchors: Anchors) -> _Object:
    try:
        before, after = (split_bom(data)[1].decode() for data in (change.before, change.after))
        replacements = _text_replacements(before, after)
    except UnicodeDecodeError:
        replacements = _byte_replacements(change.before, change.after)
    return {"artifactLocation": _artifact(anchors.path(change.path)), "replacements": replacements}


def _text_replacements(before: str, after: str) -> list[_Object]:
    starts = [0, *(line_end.end() for line_end in LINE_END.finditer(before))]

    def point(side: str, offset: int) -> dict[str, int]:
        line = bisect_right(starts, offset)
        return {f"{side}Line": line, f"{side}Column": offset - starts[line - 1] + 1}

    return [
        {
            "deletedRegion": point("start", start) | point("end", end),
            "insertedContent": {"text": text},
        }
        for start, end, text in splices_between(before, after)
    ]


def _byte_replacements(before: bytes, after: bytes) -> list[_Object]:
    return [
        {
            "deletedRegion": {"byteOffset": start, "byteLength": end - start},
            "insertedContent": {"binary": base64.b64encode(text.encode("latin-1")).decode()},
        }
        for start, end, text in splices_between(before.decode("latin-1"), after.decode("latin-1"))
    ]
