"""What holds between the rules."""

from importlib import import_module

import pytest
from rules.programs import error_of, program

import gradfix
from gradfix._rules.catalog import NAMES

# Faults that tempt the first rule, and belong to the second.
FAULTS_OF_ANOTHER_RULE = {
    ("forward-outside-loop", "shared-graph"): """
        fake = G(z)
        for x in batches:
            F.mse_loss(fake, x).backward()
        opt_g.step()
        """,
    ("forward-outside-loop", "missing-detach"): """
        fake = G(z)
        for x in batches:
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
        """,
    ("shared-graph", "missing-detach"): """
        for x in batches:
            fake = G(z)
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(fake).mean().backward()
            opt_g.step()
        """,
    ("shared-graph", "stale-output"): """
        for x in batches:
            fake = G(z)
            score = D(fake.detach())
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            (-score.mean()).backward()
            opt_g.step()
        """,
    ("carried-state", "shared-graph"): """
        h = z
        for x in batches:
            h = G(h + x)
            h.sum().backward()
        opt_g.step()
        """,
}


@pytest.mark.parametrize("rule", NAMES.values())
def test_every_rule_has_near_misses_and_rewrites(rule):
    tests = import_module(f"rules.test_{rule.replace('-', '_')}")
    assert tests.NEAR_MISSES and tests.REWRITES


@pytest.mark.parametrize(("tempted", "owner"), FAULTS_OF_ANOTHER_RULE)
def test_fault_of_another_rule(tempted, owner):
    source = program(FAULTS_OF_ANOTHER_RULE[tempted, owner])
    assert error_of(source) is not None
    rules = {finding.rule for finding in gradfix.check_source(source).findings}
    assert owner in rules
    assert tempted not in rules
