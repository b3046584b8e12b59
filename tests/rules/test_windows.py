"""State that one loss spans is cut after the update, never between the steps of its window."""

from rules.programs import error_of, program

import gradfix

WINDOWS = program("""
    hidden = previous = torch.zeros(8, 4)
    for step, x in enumerate(batches):
        hidden = G(x + hidden)
        if step % 2 == 1:
            out = D(hidden)
            opt_g.zero_grad()
            (out - previous).pow(2).mean().backward()
            opt_g.step()
            previous = out
    """)


def test_the_cut_stays_in_the_branch_that_updates():
    after = gradfix.check_source(WINDOWS).changes[0].after.decode()
    assert "second time" in error_of(WINDOWS)
    assert error_of(after) is None
    assert "\n        hidden = hidden.detach()\n" in after
