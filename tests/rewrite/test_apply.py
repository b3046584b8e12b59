import ast
import cProfile
import json
import pstats
import subprocess
import sys
from pathlib import Path

import libcst
import pytest
from rewrite.scripts import Script

from gradfix._rewrite.edits import (
    AssignmentToCall,
    CallModule,
    Carried,
    Decorate,
    Detach,
    Enclose,
    Insert,
    OutOfPlace,
    Relocate,
    Remove,
    RenameAttribute,
    RenameKeyword,
    Surround,
)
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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("decorator", (1, 0)),
        ("context", (2, 2)),
        ("p", (2, 2)),
        ("function", (2, 12)),
        ("d", (2, 12)),
        ("v", (3, 6)),
        ("last", (3, 10)),
    ],
)
def test_origin_among_new_code(name, expected):
    script = Script("def f():\n  p.daté = d.a(\n    k=v); last\n")
    statement = script.statement("p")
    result = script.rewrite(
        Decorate(script.statement("def"), "decorator"),
        Enclose(statement, statement, "context"),
        AssignmentToCall(statement, "method"),
        Surround(script.call(), "function"),
        RenameKeyword(script.call(), "k", "keyword"),
        RenameAttribute(script("d.a"), "attribute"),
    )
    assert origins(result, name) == [expected]


def test_a_changed_call_still_ends_where_it_did():
    script = Script("m.forward(x, k=1)")
    result = script.rewrite(CallModule(script.call()), RenameKeyword(script.call(), "k", "n"))
    assert result.origin(1, len("m(x, n=1")) == (1, len("m.forward(x, k=1"))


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


def test_edits_step_around_magics():
    script = notebook("%time a = f(x)\n!ls\nb", "m\n!pwd\nn")
    after = script.after(Detach(script("x")), script.relocate("n", "after", "b"))
    cells = [cell["source"].rstrip() for cell in json.loads(after)["cells"]]
    assert cells == ["%time a = f(x.detach())\n!ls\nb\nn", "m\n!pwd"]


def test_an_enclosure_takes_a_magic_along_but_stays_in_its_cell():
    script = notebook("a\n!ls\nb", "last")
    a, b, last = map(script.statement, ("a", "b", "last"))
    cells = json.loads(script.after(Enclose(a, b, "c")))["cells"]
    assert cells[0]["source"] == "with c:\n    a\n    !ls\n    b"
    with pytest.raises(RewriteError):
        script.rewrite(Enclose(a, last, "c"))


def test_the_depth_of_an_excerpt_is_not_its_style():
    script = Script("        a\n")
    a = script.statement("a")
    assert script.after(Enclose(a, a, "c")) == "        with c:\n            a\n"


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


def calls_to_edit(count):
    """The number of function calls that a rewrite makes, which unlike its time is exact."""
    script = Script("if t:\n" + "  y = m.forward(x)\n  a\n  b\n" * count)
    ys, others = script.spans(ast.Assign), script.spans(ast.Expr)
    edits = [kind(call) for call in script.spans(ast.Call) for kind in (CallModule, Detach)]
    for y, a, b in zip(ys, others[::2], others[1::2], strict=True):
        edits += [Enclose(y, y, "c"), Remove(a), Relocate(y, "before", (Carried(b, False),))]
    with cProfile.Profile() as profile:
        after = script.after(*edits)
    assert after == "if t:\n" + "  b\n  with c:\n    y = m(x).detach()\n" * count
    return pstats.Stats(profile).total_calls


def test_the_cost_is_linear_in_the_edits():
    assert calls_to_edit(80) < 4.1 * calls_to_edit(20)


def test_very_deep_code_is_refused_only_where_it_is_edited():
    deep = "y = x" + " + a" * 900
    script = Script(f"{deep}\nz")
    assert script.after(Detach(script("z"))) == f"{deep}\nz.detach()"
    with pytest.raises(RewriteError, match="too deeply"):
        script.rewrite(Detach(script("x")))


def test_edits_and_errors_do_not_import_libcst():
    code = "import sys, gradfix._rewrite.edits, gradfix._rewrite.errors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gradfix._rewrite.edits" in modules
    assert "libcst" not in modules
