import json
from pathlib import Path

import pytest

from gradfix._engine.suppressions import Suppressions
from gradfix._source.document import Document

RULES = {"GF101": "missing-detach", "GF104": "needless-retain-graph"}


def read(source, name="train.py"):
    document = Document.from_bytes(Path(name), source.encode())
    return Suppressions.of(document, document.parse(), RULES)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("a\nb  # gradfix: ignore\nc", [2]),
        ("a\rb  #gradfix:ignore\rc", [2]),
        ("a  # noqa # gradfix: ignore[GF104, missing-detach] on purpose", [1]),
        ("a  # gradfix: ignore[needless-retain-graph]", []),
        ("f(\n  a,\n  # gradfix: ignore\n)\nb", [1, 2, 3, 4]),
        ("if (a and\n  b\n):  # gradfix: ignore\n  c", [1, 2, 3]),
        ("for a in b:\n  c  # gradfix: ignore\nd", [2]),
        ("@a  # gradfix: ignore\ndef f():\n  b", [1, 2]),
        ("a = '# gradfix: ignore'\nb = '''\n# gradfix: ignore-file\n'''", []),
        ("a\n# gradfix: ignore-file", [1, 2, 3, 4, 5]),
        ("# gradfix: ignore-file[GF104]\na", []),
    ],
)
def test_the_lines_covered(source, lines):
    suppressions = read(source)
    assert [line for line in range(1, 6) if suppressions.covers("GF101", line)] == lines
    assert suppressions.problems == ()


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("a  # gradfix: ignore[missing-detatch]", "did you mean `missing-detach`"),
        ("a  # gradfix: ignore[]", "empty"),
        ("a  # gradfix: ignore[GF104", "lacks its `]`"),
        ("a  # gradfix: off", "must be followed by"),
        ("# gradfix: ignore\na", "on a line of its statement"),
    ],
)
def test_a_faulty_comment_is_reported_and_covers_no_more(source, problem):
    suppressions = read(source)
    ((line, message),) = suppressions.problems
    assert line == 1
    assert problem in message
    assert not suppressions.covers("GF101", 1)


def test_in_a_notebook_lines_are_those_of_the_joined_text():
    cells = [{"cell_type": "code", "source": s} for s in ["!ls", "a  # gradfix: ignore"]]
    assert list(read(json.dumps({"cells": cells}), "n.ipynb").on_line) == [3]
