"""A result as a GitLab Code Quality report."""

from __future__ import annotations

import hashlib
import json

from gradfix._report.anchors import Anchors, in_cell
from gradfix._report.as_json import readable
from gradfix._report.story import assuming
from gradfix._results import Finding, Result

_SEVERITIES = {"error": "critical", "warning": "minor"}


def render_gitlab(result: Result, anchors: Anchors) -> str:
    return json.dumps([_issue(finding, anchors) for finding in result.findings], indent=2)


def _issue(finding: Finding, anchors: Anchors) -> dict[str, object]:
    at = anchors.of(finding.place)
    # An id is unique within a project, and one repository may hold several.
    fingerprint = hashlib.sha256(ascii((at.path, finding.id)).encode()).hexdigest()[:32]
    return {
        "check_name": finding.rule,
        "description": readable(
            f"{finding.code}: {in_cell(finding.place, finding.message)}{assuming(finding)}"
        ),
        "fingerprint": fingerprint,
        "severity": _SEVERITIES[finding.severity],
        "location": {"path": readable(at.path), "lines": {"begin": at.line, "end": at.end_line}},
    }
