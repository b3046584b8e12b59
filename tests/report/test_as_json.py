import base64
import json

from gradfix._report.as_json import render_json
from gradfix._results import Finding, Fix, Place, Result, Skipped


def report(path, diff):
    spot = {"path": path, "cell": 2, "line": 3, "column": 4, "end_line": 3, "end_column": 8}
    finding = Finding(
        id="f",
        code="GF101",
        rule="missing-detach",
        severity="error",
        message="m",
        place=Place(**spot),
        related=(Place(**spot, message="built here"),),
        fix=Fix(safety="safe", description="d", diff=diff, effect="e"),
        included=True,
    )
    text = render_json(Result(findings=(finding,), skipped=(Skipped(path=path, reason="r"),)))
    assert text.isascii()
    return spot, json.loads(text)


def test_the_format():
    spot, parsed = report("猫.ipynb", "patch")
    fix = {"safety": "safe", "description": "d", "effect": "e", "diff": "patch"}
    finding = {"id": "f", "code": "GF101", "rule": "missing-detach", "severity": "error", **spot}
    finding |= {"assumptions": [], "message": "m", "related": [{**spot, "message": "built here"}]}
    finding |= {"raises": None, "advice": None, "fix": {**fix, "included": True, "requires": []}}
    assert parsed == {
        "version": 1,
        "findings": [finding],
        "coverage": [],
        "skipped": [{"path": "猫.ipynb", "reason": "r"}],
    }


def test_bytes_that_are_not_utf_8_stay_valid_and_recoverable():
    _, parsed = report("\udce9.py", "+\udce9\n")
    (finding,) = parsed["findings"]
    assert finding["path"] == parsed["skipped"][0]["path"] == "\ufffd.py"
    assert base64.b64decode(finding["path_base64"]) == b"\xe9.py"
    assert finding["fix"]["diff"] == "+\ufffd\n"
    assert base64.b64decode(finding["fix"]["diff_base64"]) == b"+\xe9\n"
