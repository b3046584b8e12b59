import ast
import json
import subprocess
import sys
from pathlib import Path

import libcst
import pytest
from rewrite.scripts import Script

from gradfix._rewrite.edits import CallModule, Detach, Insert, OutOfPlace
from gradfix._rewrite.errors import RewriteError


def origins(result, name):
    nodes = [node for node in ast.walk(result.tree) if getattr(node, "id", None) == name]
    return [result.origin(*place) for place in sorted((n.lineno, n.col_offset) for n in nodes)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("G", [(1, 12), (1, 12)]),
        ("z", [(2, 2), (2, 2)]),
        ("moved", [(3, 0)]),
        ("total", [(5, 2), (5, 2)]),
        ("parts", [(5, 11)]),
        ("part", [(5, 11), (5, 11)]),
        ("new", [(5, 2)]),
        ("last", [(6, 0)]),
    ],
)
def test_origin(name, expected):
    script = Script("a = D('é', G.forward(\r\n  z))\r\nmoved\r\nif t:\r\n  total += parts\r\nlast")
    forward = script("G.forward(\r\n  z)")
    result = script.rewrite(
        CallModule(forward),
        script.relocate("a", "before", "total", copy=True, edits=(Detach(forward),)),
        script.relocate("moved", "after", "total"),
        OutOfPlace(script.statement("total")),
        Detach(script("parts"), ("list",)),
        Insert(script.statement("total"), "after", "new"),
    )
    assert origins(result, name) == expected


@pytest.mark.parametrize("text", ["", "a", "# é\r\n\f\r\na\r\n"])
def test_no_edits_change_nothing(text):
    assert Script(text).after() == text


def notebook(*cells):
    content = {"cells": [{"cell_type": "code", "source": cell} for cell in cells]}
    return Script(json.dumps(content), Path("train.ipynb"))


def test_a_move_that_empties_a_cell_keeps_origins_exact():
    script = notebook("# draw\nfake = G(z)\n", "for i in d:\n  D(fake)", "last")
    result = script.rewrite(script.relocate("fake", "before", "D("))
    cells = [cell["source"] for cell in json.loads(result.document.data)["cells"]]
    assert cells == ["", "for i in d:\n  # draw\n  fake = G(z)\n  D(fake)", "last"]
    for name in ("G", "D", "last"):
        assert origins(result, name) == [script(name)[1:3]]


def test_a_move_that_would_damage_a_magic_is_refused():
    script = notebook("if t:\n  !ls\n  a\nb")
    with pytest.raises(RewriteError, match="magic"):
        script.rewrite(script.relocate("if", "after", "b"))


def test_an_indented_excerpt_keeps_its_depth():
    script = Script("    a\n    for i in d:\n        b")
    assert script.after(script.relocate("a", "after", "b")) == (
        "    for i in d:\n        b\n        a"
    )


@pytest.fixture
def parsed(monkeypatch):
    """The modules that libcst is given."""
    seen, parse = [], libcst.parse_module
    monkeypatch.setattr(libcst, "parse_module", lambda code: seen.append(code) or parse(code))
    return seen


def test_libcst_sees_only_the_touched_statements(parsed):
    other = "@d\ndef g():\n  other\n" * 50
    script = Script(f"{other}def f():\n  a\n  while D(x):\n    b\n    c\n  d\n  e\n{other}")
    script.rewrite(Detach(script("x")), Insert(script.statement("e"), "after", "new"))
    assert parsed == ["_\ndef f():\n  _\n  while D(x):\n    _\n  _\n  e\n_\n"]


def test_edits_and_errors_do_not_import_libcst():
    code = "import sys, gradfix._rewrite.edits, gradfix._rewrite.errors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gradfix._rewrite.edits" in modules
    assert "libcst" not in modules
