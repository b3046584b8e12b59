"""Which fixes a run is found to have executed."""

from dataclasses import replace

import pytest
from verify.programs import result_of

from gradfix._runtime.marks import MARKER, prepare

PRELUDE = "def f(*args, **kwargs):\n    return args\n"


def executed(result):
    versions, seen = prepare(result), set()
    (source,) = versions.fixed.sources.values()
    assert source.run.count("\n") == source.shown.count("\n")
    exec(source.run, {MARKER: seen.add})
    return [bool(marks & seen) for _, marks in versions.marks]


def fixes(folder, source, *edits):
    (folder / "train.py").write_text(PRELUDE + source, encoding="utf-8")
    return result_of(folder, *edits)


@pytest.mark.parametrize(
    "template",
    [
        "if {flag}: f(1)",
        "x = 'é→' and f(1) if {flag} else 0",
        "{flag} and f(1)",
        "[f(1) for _ in range({flag})]",
        "list(0 for _ in range({flag}) if f(1))",
        "g = lambda: f(1)\n{flag} and g()",
        "if not {flag}:\n    pass\nelif f(1):\n    pass",
        "def g():\n    'Doc.'\n    for _ in *f(1), 2:\n        return\n{flag} and g()",
        "try:\n    1 / (not {flag})\nexcept Exception:\n    x = (\n        f(1)\n    )",
        "for _ in range({flag}):\n    (f'{{f(1) if f else 0}}').strip()",
    ],
)
@pytest.mark.parametrize("flag", [False, True])
def test_a_fix_counts_only_if_its_own_code_runs(tmp_path, template, flag):
    assert executed(fixes(tmp_path, template.format(flag=flag), ("f(1)", "f(2)"))) == [flag]


def test_lines_that_read_alike_are_told_apart(tmp_path):
    source = "".join(f"if {flag}:\n    f(keep=True)  # {i}\n" for i, flag in enumerate((0, 1, 0)))
    edits = [(f"f(keep=True)  # {i}", "f()") for i in range(3)]
    assert executed(fixes(tmp_path, source, *edits)) == [False, True, False]


@pytest.mark.parametrize("trips", [0, 1])
def test_a_fix_follows_its_line_when_another_moves_it(tmp_path, trips):
    loop = f"for _ in range({trips}):\n"
    move = (f"x = f(1)\n{loop}", f"{loop}    x = f(1)\n")
    result = fixes(tmp_path, f"x = f(1)\n{loop}    f(x)\n", move, ("f(1)", "f(2)"))
    assert executed(result) == [bool(trips)] * 2


@pytest.mark.parametrize("flag", [False, True])
def test_a_removed_line_counts_when_its_block_runs(tmp_path, flag):
    result = fixes(tmp_path, f"if {flag}:\n    f(0)\n    f(1)\nf(2)\n", ("    f(1)\n", ""))
    assert executed(result) == [flag]


def test_a_fix_without_its_own_diff_gets_the_changes_that_no_other_made(tmp_path):
    result = fixes(tmp_path, "f(1)\nif 0: f(3)\n", ("f(1)", "f(2)"), ("f(3)", "f(4)"))
    first, second = result.findings
    second = replace(second, fix=replace(second.fix, changes=()))
    assert executed(replace(result, findings=(first, second))) == [True, False]
