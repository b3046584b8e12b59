"""Which fixes are analysed again."""

import pytest
from rules.programs import error_of, program

import gradfix
from gradfix._engine import planner

HOOK = "G.register_forward_hook(lambda module, given, output: None)\n"


@pytest.mark.parametrize(
    ("code", "reruns"),
    [
        ("G.forward(z)", 0),
        ("G[0].forward(z)", 0),
        (HOOK + "G.forward(z)", 1),
        ("G.forward(z).sum().backward(retain_graph=True)", 1),
    ],
    ids=["a module", "a layer", "with a hook", "beside another fix"],
)
def test_only_a_change_of_spelling_needs_no_second_run(code, reruns, monkeypatch):
    runs = []
    run = planner.Run
    monkeypatch.setattr(planner, "Run", lambda *given: runs.append(given) or run(*given))
    (change,) = gradfix.check_source(program(code + "\n")).changes
    assert b".forward(" not in change.after
    assert len(runs) == reruns


def test_a_fix_that_is_left_stays_right_after_a_change_of_spelling():
    source = program(
        """
        for x in batches:
            opt_d.zero_grad()
            D.forward(x).detach().mean().requires_grad_().backward()
            opt_d.step()
        """
    )
    findings = gradfix.check_source(source).findings
    assert {f.rule: f.included for f in findings} == {
        "direct-forward-call": True,
        "cut-gradient": False,
    }
    (left,) = (finding.fix.changes[0].after for finding in findings if not finding.included)
    assert b".detach()" not in left
    assert error_of(left) is None


RECOMPUTED = """\
import torch
from torch import nn


def train():
    G, D = nn.Linear(2, 2), nn.Linear(2, 1)
    opt_g, opt_d = torch.optim.Adam(G.parameters()), torch.optim.Adam(D.parameters())
    for _ in range(3):
        score = D(G(torch.randn(4, 2)))
        opt_d.zero_grad()
        score.mean().backward(retain_graph=True)
        opt_d.step()
        opt_g.zero_grad()
        (-score).mean().backward()
        opt_g.step()
"""


def fixed(source):
    (change,) = gradfix.check_source(source).changes
    return change.after.decode()


def test_a_fix_finds_its_place_after_another_function_has_grown():
    below = "\n\ndef predict(x):\n    net = nn.Linear(2, 2)\n    return net.forward(x)\n"
    grown = fixed(RECOMPUTED)
    assert grown.count("\n") > RECOMPUTED.count("\n")
    assert fixed(RECOMPUTED + below) == grown + below.replace(".forward", "")


def test_a_fix_spares_the_lookalike_that_has_slid_into_its_old_place():
    grown = fixed(RECOMPUTED)
    shift = grown.count("\n") - RECOMPUTED.count("\n")
    below = (
        "\n\nclass Plain:\n    def forward(self, x):\n        return x\n\n\n"
        "def predict(x):\n    net, own = nn.Linear(2, 2), Plain()\n"
        + "    x = own.forward(x)\n" * shift
        + "    x = net.forward(x)\n    return x\n"
    )
    assert fixed(RECOMPUTED + below) == grown + below.replace("net.forward", "net")


def test_a_finding_shows_the_candidate_that_passed():
    source = program(
        """
        for x in batches:
            fake = G(z)
            mixed = 0.5 * fake + 0.5 * x
            (slope,) = torch.autograd.grad(D(mixed).sum(), mixed, create_graph=True)
            opt_d.zero_grad()
            (D(fake).mean() + slope.square().mean()).backward()
            opt_d.step()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """
    )
    result = gradfix.check_source(source)
    (finding,) = result.findings
    assert b"requires_grad_()" in result.changes[0].after
    assert finding.fix.changes[0].after == result.changes[0].after
