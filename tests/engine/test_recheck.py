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
    analyse = planner.analyse
    monkeypatch.setattr(planner, "analyse", lambda *given: runs.append(given) or analyse(*given))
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
