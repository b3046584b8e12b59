"""Crashes that are found only if the interpreter follows Python closely."""

import pytest
from rules.programs import error_of, program

import gradfix

CRASHES = {
    "an episode that may end early, learnt from step by step": """
        log_probs = []
        for x in batches:
            log_probs.append(D(x).log_softmax(1)[0, 0])
            if x.sum() > 100:
                break
        for i in range(len(log_probs)):
            opt_d.zero_grad()
            (-log_probs[i]).backward()
            opt_d.step()
        """,
    "an update bound to its network by MethodType": """
        import types
        def update(self, loss):
            self.zero_grad()
            loss.backward()
            opt_d.step()
        D.update = types.MethodType(update, D)
        score = D(z)
        for x in batches:
            D.update((score - x).pow(2).mean())
        """,
}


@pytest.mark.parametrize("name", CRASHES)
def test_the_error_is_foretold(name):
    source = program(CRASHES[name])
    (finding,) = gradfix.check_source(source).findings
    assert finding.raises.removeprefix("RuntimeError: ") in error_of(source)
