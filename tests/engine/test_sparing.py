"""Long code beside training is followed in a small program. Where it is not, no fix is safe."""

from pathlib import Path
from textwrap import indent

import pytest

import gradfix

SETUP = """\
import torch
from torch import nn
import helpers

net = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
"""
LOOP = """\
for x in torch.randn(9, 2, 4):
    optimizer.zero_grad()
    out = net(x)
    out.mean().backward(retain_graph=True)
    {between}
    if {test}:
        out.pow(2).mean().backward()
    optimizer.step()
"""


def filler(statements, depth=1):
    return indent("".join(f"n{n} = len('{n}')\n" for n in range(statements)), "    " * depth)


def changes_a_field(size):
    helpers = (
        f"class Config:\n    pass\ndef finish(config):\n{filler(size)}    config.extra = True\n"
    )
    setup = "config = helpers.Config()\nconfig.extra = False\nhelpers.finish(config)\n"
    return helpers, SETUP + setup + LOOP.format(between="", test="config.extra")


def fills_a_global(size):
    helpers = f"TASKS = []\ndef configure():\n{filler(size)}    TASKS.append('extra')\n"
    return helpers, SETUP + "helpers.configure()\n" + LOOP.format(between="", test="helpers.TASKS")


def rebinds_an_entry(size):
    helpers = f"def note(state, net):\n{filler(size)}    net.parameters()\n    state['extra'] = 1\n"
    between = "state = {'extra': 0}; helpers.note(state, net)"
    return helpers, SETUP + LOOP.format(between=between, test="state['extra']")


def counts_its_calls(size):
    helpers = (
        "class Monitor:\n    def __init__(self):\n        self.seen, self.is_warm = 0, False\n"
        f"    def watch(self, out):\n{filler(size, 2)}        print(out.sum().item())\n"
        "        self.seen += 1\n        if self.seen > 4:\n            self.is_warm = True\n"
    )
    loop = LOOP.format(between="monitor.watch(out)", test="monitor.is_warm")
    return helpers, SETUP + "monitor = helpers.Monitor()\n" + loop


def trains_again(size):
    body = SETUP.partition("\n\n")[2] + LOOP.format(between="", test="extra")
    train = f"def train(extra):\n{filler(2 * size)}{indent(body, '    ')}"
    return "", SETUP.partition("\n\n")[0] + f"\n{train}train(False)\ntrain(True)\n"


NEEDING_THE_GRAPH = [
    changes_a_field,
    fills_a_global,
    rebinds_an_entry,
    counts_its_calls,
    trains_again,
]


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()

    def run(helpers, train, paths="."):
        Path("helpers.py").write_text(helpers)
        Path("train.py").write_text(train)
        result = gradfix.check_paths([paths])
        assert result.skipped == ()
        return result

    return run


@pytest.mark.parametrize("program", NEEDING_THE_GRAPH)
@pytest.mark.parametrize("size", [0, 40, 400])
def test_a_small_program_is_followed_in_full(check, program, size):
    helpers, train = program(size)
    assert check(helpers, train).findings == ()
    (finding,) = check(helpers, train.replace("retain_graph=True", "")).findings
    assert finding.rule == "shared-graph"


@pytest.mark.parametrize("program", NEEDING_THE_GRAPH)
def test_code_that_is_passed_over_licenses_no_fix(check, program):
    result = check(*program(3000))
    assert result.changes == ()
    assert all(finding.assumptions for finding in result.findings)


@pytest.mark.parametrize("program", NEEDING_THE_GRAPH)
def test_a_fault_that_it_hides_is_admitted(check, program):
    helpers, train = program(3000)
    result = check(helpers, train.replace("retain_graph=True", ""))
    assert result.findings or all(entry.status != "followed" for entry in result.coverage)


def test_a_crash_beside_code_that_is_passed_over_is_found(check):
    helpers, train = changes_a_field(3000)
    train = train.replace("retain_graph=True", "").replace("if config.extra", "if True")
    (finding,) = check(helpers, train).findings
    assert (finding.rule, finding.fix.safety) == ("shared-graph", "unsafe")
    assert "`helpers.finish` changes no setting" in finding.fix.effect


@pytest.mark.parametrize("size", [40, 3000])
def test_one_file_gets_the_verdict_of_the_whole_tree(check, size):
    helpers, train = changes_a_field(size)
    train = train.replace("retain_graph=True", "")
    alone, whole = check(helpers, train, "train.py"), check(helpers, train)
    assert (alone.findings, alone.coverage) == (whole.findings, whole.coverage)
