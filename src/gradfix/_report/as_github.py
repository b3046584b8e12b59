"""A result as workflow commands, which GitHub Actions turns into annotations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gradfix._report.anchors import Anchors, account
from gradfix._report.style import Style
from gradfix._results import Result

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})
_VISIBLE = Style()
_SHOWN_OF_A_LEVEL = 10


def render_github(result: Result, anchors: Anchors) -> Iterator[str]:
    levels = Counter(finding.severity for finding in result.findings)
    if hidden := sum(max(count - _SHOWN_OF_A_LEVEL, 0) for count in levels.values()):
        message = f"{hidden} more than GitHub shows as annotations are in this step's log."
        yield _command("notice", {"title": "More findings"}, [message])
    for finding in result.findings:
        at = anchors.of(finding.place)
        properties = {"file": at.path, "line": at.line, "endLine": at.end_line}
        if at.columns and at.line == at.end_line:  # GitHub takes columns on one line only
            properties |= {"col": at.columns[0], "endColumn": at.columns[1]}
        properties["title"] = f"{finding.code} {finding.rule}"
        yield _command(finding.severity, properties, account(finding))
    for skipped in result.skipped:
        properties = {"file": anchors.path(skipped.path), "title": "Not analysed by gradfix"}
        message = f"{skipped.path}: {skipped.reason}"
        yield _command(
            "error" if skipped.failure or skipped.has_backward else "notice", properties, [message]
        )


def _command(name: str, properties: Mapping[str, object], lines: Sequence[str]) -> str:
    listed = ",".join(
        f"{key}={_VISIBLE(str(value).translate(_IN_PROPERTY))}" for key, value in properties.items()
    )
    # The runner prints the message to the log, where `##[` starts a command of the older kind.
    message = "\n".join(map(_VISIBLE, lines)).replace("##[", "## [")
    return f"::{name} {listed}::{message.translate(_IN_MESSAGE)}"
