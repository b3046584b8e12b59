import json
from dataclasses import replace
from pathlib import Path

import pytest

from gradfix._report.changes import render_changes
from gradfix._report.story import render_finding
from gradfix._report.style import Style
from gradfix._results import FileChange, Finding, Fix, Place


def place(line, excerpt, part, message="", path="train.py", cell=None):
    column = excerpt.index(part) + 1
    ends = {"end_line": line, "end_column": column + len(part)}
    return Place(
        path=path, cell=cell, line=line, column=column, excerpt=excerpt, message=message, **ends
    )


def finding(at, **fields):
    names = {"id": "1", "code": "GF101", "rule": "missing-detach"}
    return Finding(**names, severity="error", message="G is not trained here", place=at, **fields)


def change(name, before, after):
    return FileChange(path=name, location=Path(name).absolute(), before=before, after=after)


def test_a_whole_story():
    fix = Fix(
        safety="safe",
        description="Detach `fake`",
        diff="",
        effect="It trains as meant.",
        changes=(change("train.py", b"a\r\nloss = D(fake)", b"a\r\nloss = D(fake.detach())"),),
    )
    related = (
        place(9, "return self.net(z)", "self.net(z)", "built here", path="models.py"),
        place(12, "loss.backward()", "loss.backward()", "freed here"),
    )
    at = place(11, "loss = D(fake)", "fake", "not detached")
    story = finding(at, related=related, raises="RuntimeError: a second time", fix=fix)
    assert list(render_finding(story, Style())) == [
        "train.py:11:10: error GF101 missing-detach: G is not trained here",
        "    |",
        "   --> models.py:9:8",
        "  9 | return self.net(z)",
        "    |        ----------- 1. built here",
        "   --> train.py:12:1",
        " 12 | loss.backward()",
        "    | --------------- 2. freed here",
        " 11 | loss = D(fake)",
        "    |          ^^^^ not detached",
        "    |",
        "    = PyTorch raises: RuntimeError: a second time",
        "    = fix: Detach `fake`",
        "        - loss = D(fake)",
        "        + loss = D(fake.detach())",
        "    = effect: It trains as meant.",
    ]


def test_a_place_in_the_story_is_not_shown_twice():
    at = place(1, "D(fake)", "fake", cell=3, path="n.ipynb")
    story = finding(at, related=(replace(at, message="needed here"),), advice="Recompute it.")
    lines = list(render_finding(story, Style()))
    assert lines[0].startswith("n.ipynb:cell 3:1:3: ")
    assert lines[2:] == [
        " 1 | D(fake)",
        "   |   ^^^^ needed here",
        "   |",
        "   = advice: Recompute it.",
    ]


@pytest.mark.parametrize(
    ("before", "encoding", "shown", "cells"),
    [
        ("\t\t", "utf-8", " " * 8, 8),
        ("猫=", "utf-8", "猫=", 3),
        ("e\u0301=", "utf-8", "e\u0301=", 2),
        ("猫=", "ascii", "\\u732b=", 7),
        ("\x1b[2J\x9b\u202e", "utf-8", "\\x1b[2J\\x9b\\u202e", 17),
        ("x" * 5000, "utf-8", "..." + "x" * 40, 43),
    ],
    ids=["tabs", "wide", "combining", "ascii", "controls", "long"],
)
def test_marks_stand_under_their_text(before, encoding, shown, cells):
    story = finding(place(1, before + "fake", "fake"))
    lines = list(render_finding(story, Style(encoding=encoding)))
    assert lines[2:4] == [f" 1 | {shown}fake", f"   | {' ' * cells}^^^^"]


def test_a_notebooks_change_is_shown_as_code():
    def notebook(source):
        cells = [{"cell_type": "code", "source": s} for s in ["a", f"!ls\n{source}"]]
        return json.dumps({"cells": cells}).encode()

    changes = [change("n.ipynb", notebook('D("x")'), notebook('D("y")'))]
    assert list(render_changes(changes, Style())) == [
        "--- a/n.ipynb, cell 2",
        "+++ b/n.ipynb, cell 2",
        "@@ -1,2 +1,2 @@",
        " !ls",
        '-D("x")',
        '+D("y")',
    ]


def test_a_change_is_decoded_and_coloured():
    changes = [change("a.py", b"# coding: latin-1\r\n", b"# coding: latin-1\r\n\xe9\r\n")]
    assert list(render_changes(changes, Style(colour=True)))[-1] == "\x1b[32m+é\x1b[0m"
