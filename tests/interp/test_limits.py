"""Programs that are too deep, too large or circular never make gradfix fail or guess."""

from pathlib import Path
from textwrap import indent

import pytest

import gradfix
from gradfix._interp import budgets
from gradfix._source.reading import MAX_CODE_SIZE

SETUP = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
loss = model(torch.randn(3, 2)).sum()
"""
# In every program here the flag is needed, by a backward pass that is hard to reach.
FIRST = SETUP + "loss.backward(retain_graph=True)\n"
SECOND = "loss.backward()\n"
STEPS = 1_500  # a smaller budget is spent sooner
BESIDE = {"plain.py": SETUP + "loss.backward(retain_graph=True)\n"}


def nested(header, depth):
    heads = "".join(f"{' ' * level}{header.format(level)}\n" for level in range(depth))
    return heads + indent(SECOND, " " * depth)


def call_chain(length):
    links = "".join(f"def f{n}(loss):\n    f{n + 1}(loss)\n" for n in range(length))
    return f"{links}def f{length}(loss):\n    {SECOND}f0(loss)\n"


def doubling_calls(depth):
    links = "".join(
        f"def f{n}(x):\n    x.backward(retain_graph=True)\n    f{n + 1}(x)\n    f{n + 1}(x)\n"
        for n in range(depth)
    )
    return f"{links}def f{depth}(x):\n    pass\nf0(loss)\n{SECOND}"


def entangled(pairs):
    order = "".join(f"if a{n}:\n    print(loss)\n" for n in range(pairs))
    test = " or ".join(f"(a{n} and b{n})" for n in range(pairs))
    return f"{order}if {test}:\n    {SECOND}"


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(files):
        for name, text in (files | BESIDE).items():
            Path(name).write_text(text)
        result = gradfix.check_paths(unsafe_fixes=True, select="needless-retain-graph")
        assert [skipped.reason for skipped in result.skipped if skipped.failure] == []
        assert [change.path for change in result.changes] == list(BESIDE)
        return result

    return run


def remarks(result):
    return [note.place.path for note in result.notes] + [each.path for each in result.skipped]


BEYOND_A_LIMIT = {
    "blocks": nested("if flag{}:", 150),
    "brackets": f"x = {'[' * 5_000}loss{']' * 5_000}\n{SECOND}",
    "operators": f"({' + '.join(['loss'] * 20_000)}).backward()\n",
    "calls": call_chain(budgets.CALL_DEPTH * 5),
    "doubling calls": doubling_calls(30),
    "conditions": entangled(24),
    "statements": "x = loss + 1\n" * STEPS + SECOND,
    "bytes": f"table = '{'0' * MAX_CODE_SIZE}'\n{SECOND}",
}
AWKWARD = {
    "blocks": nested("if flag{}:", 90),
    "loops": nested("for i{} in batches:", 18),
    "elif": "if k == 0:\n    pass\n"
    + "".join(f"elif k == {n}:\n    pass\n" for n in range(1, 400))
    + f"else:\n    {SECOND}",
    "methods": f"loss{'.clone()' * 900}.backward()\n",
    "recursion": "def f(n):\n    if n == 9:\n        loss.backward()\n    else:\n        f(n + 1)\n"
    "f(0)\n",
    "mutual recursion": "def a(x):\n    b(x)\ndef b(x):\n    if more():\n        a(x)\n"
    "    else:\n        x.backward()\na(loss)\n",
    "a list in itself": "box = [loss]\nbox.append(box)\nbox[1][1][0].backward()\n",
    "an endless generator": "def again():\n    while True:\n        yield loss\n"
    "for x in again():\n    x.backward()\n    break\n",
    "a property that reads itself": "class A:\n    @property\n    def p(self):\n"
    "        return self.p if more() else loss\nA().p.backward()\n",
}


@pytest.mark.parametrize("name", BEYOND_A_LIMIT)
def test_a_limit_is_named_and_blocks_the_removal(check, name, monkeypatch):
    if name in ("statements", "doubling calls"):
        monkeypatch.setattr(budgets, "STEPS", STEPS)
    assert "train.py" in remarks(check({"train.py": FIRST + BEYOND_A_LIMIT[name]}))


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_program_keeps_its_flag(check, name):
    result = check({"train.py": FIRST + AWKWARD[name]})
    assert [finding.path for finding in result.findings] == list(BESIDE)


CYCLES = {
    "modules": {
        "train.py": f"import other\n{FIRST}other.finish(loss)\n",
        "other.py": f"import train\ndef finish(loss):\n    {SECOND}",
    },
    "names": {
        "train.py": f"from other import finish\n{FIRST}finish(loss)\n",
        "other.py": "from train import finish\n",
    },
    "stars": {
        "train.py": f"from other import *\n{FIRST}finish(loss)\n",
        "other.py": f"from train import *\ndef finish(loss):\n    {SECOND}",
    },
    "base classes": {
        "train.py": f"from other import B\nclass A(B):\n    pass\n{FIRST}A().go(loss)\n{SECOND}",
        "other.py": "from train import A\nclass B(A):\n    pass\n",
    },
    "itself": {"train.py": f"import train\n{FIRST}{SECOND}"},
}


@pytest.mark.parametrize("name", CYCLES)
def test_an_import_cycle_keeps_its_flag(check, name):
    assert [finding.path for finding in check(CYCLES[name]).findings] == list(BESIDE)
