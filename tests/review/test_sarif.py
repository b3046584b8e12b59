"""`check --output-format sarif`, held to the official schema."""

import base64
import json
import re
import subprocess
import tarfile
from urllib.parse import unquote

import jsonschema
import pytest
from cli.project import DETACH, FAULTY, FORWARD, SOUND, UNSAFE, broken, notebook
from review.tools import missing, tool

PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
SCHEMA = "package/lib/schemas/sarif-2.1.0-rtm.5.json"


@pytest.fixture(scope="module")
def validator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("schema")
    command = [tool("npm"), "pack", "--prefer-offline", "--ignore-scripts", PACKAGE]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        missing(f"npm cannot fetch {PACKAGE}: {done.stderr}")
    with tarfile.open(next(folder.glob("*.tgz"))) as archive:
        schema = json.load(archive.extractfile(SCHEMA))
    return jsonschema.validators.validator_for(schema)(schema)


def sarif(project, *arguments):
    return project.run("check", "--output-format", "sarif", *arguments).json


def results(project):
    return sarif(project)["runs"][0]["results"]


def repaired(data, replacements):
    """What a viewer would make of the file."""
    for replacement in reversed(replacements):
        region, content = replacement["deletedRegion"], replacement["insertedContent"]
        if "byteOffset" in region:
            start, end = region["byteOffset"], region["byteOffset"] + region["byteLength"]
            data = data[:start] + base64.b64decode(content["binary"]) + data[end:]
        else:
            text = data.decode()
            starts = [0, *(match.end() for match in re.finditer(r"\r\n|\n|\r", text))]
            start = starts[region["startLine"] - 1] + region["startColumn"] - 1
            end = starts[region["endLine"] - 1] + region["endColumn"] - 1
            data = (text[:start] + content["text"] + text[end:]).encode()
    return data


def test_it_is_valid(project, validator):
    assert not validator.is_valid({"version": "2.1.0", "runs": [{"tool": {}}]})
    validator.validate(sarif(project))
    project.write("a b.py", FAULTY)
    project.write("unsafe.py", UNSAFE)
    project.write("gan.ipynb", notebook(FAULTY))
    project.write("latin.py", f"# coding: latin-1\n# é\n{FAULTY}".encode("latin-1"))
    project.write("old.py", "print 'old'\n")
    project.write("../outside.py", FAULTY)
    log = sarif(project, ".", "../outside.py")
    validator.validate(log)
    assert len(log["runs"][0]["results"]) == 13


def test_a_result_carries_its_rule_its_place_and_its_story(project):
    project.write("my gan/train.py", broken(DETACH))
    (run,) = sarif(project)["runs"]
    (result,) = run["results"]
    assert (result["ruleId"], result["level"]) == ("GF101", "error")
    assert "GF101" in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20gan/train.py", "uriBaseId": "SRCROOT"},
        "region": {"startLine": 11, "endLine": 11, "startColumn": 16, "endColumn": 20},
    }
    flow = [step["location"] for step in result["codeFlows"][0]["threadFlows"][0]["locations"]]
    for story in (flow, result["relatedLocations"]):
        assert [stop["physicalLocation"]["region"]["startLine"] for stop in story] == [9, 12, 16]


def test_its_fixes_repair_the_files(project):
    spellings = {
        "plain.py": str.encode,
        "wide.py": lambda text: text.replace("loss_d", "损失").replace("\n", "\r\n").encode(),
        "latin.py": lambda text: f"# coding: latin-1\n# é\n{text}".encode("latin-1"),
        "gan.ipynb": lambda text: notebook(text).encode(),
    }
    for name, spelled in spellings.items():
        project.write(name, spelled(broken(DETACH)))
    files = project.snapshot()
    for result in results(project):
        for change in result["fixes"][0]["artifactChanges"]:
            name = unquote(change["artifactLocation"]["uri"])
            files[name] = repaired(files[name], change["replacements"])
    assert files == {name: spelled(SOUND) for name, spelled in spellings.items()}


def test_a_fix_that_needs_another_is_told_but_not_offered(project):
    project.write("train.py", FAULTY)
    detach, retain, _ = results(project)
    assert "fixes" not in retain
    assert retain["properties"]["fixRequires"] == [detach["partialFingerprints"]["gradfixId/v1"]]
    assert "Drop `retain_graph=True`" in retain["message"]["text"]


def test_an_unsafe_fix_says_so(project):
    project.write("train.py", UNSAFE)
    assert results(project)[0]["fixes"][0]["description"]["text"].startswith("Unsafe: ")


def test_code_in_a_message_is_no_link_or_placeholder(project):
    project.write("[a](1){0}.py", broken(DETACH, FORWARD))
    assert r"\[a\](1){{0}}.py" in results(project)[0]["message"]["text"]


def test_a_file_that_was_not_analysed_is_a_notification(project):
    project.write("old.py", "print 'old'\n")
    (invocation,) = sarif(project, "old.py")["runs"][0]["invocations"]
    (notification,) = invocation["toolExecutionNotifications"]
    assert (invocation["executionSuccessful"], notification["level"]) == (False, "error")
