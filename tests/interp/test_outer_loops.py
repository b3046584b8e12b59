"""A loop over epochs runs once only where a later epoch cannot differ."""

import pytest
from rules.programs import program

import gradfix

EPOCHS = """
    def unfreeze(epoch):
        if epoch > 4:
            G.requires_grad_(True)

    G.requires_grad_(False)
    for epoch in range(10):
        for i, x in enumerate(batches):
            {}
            D(hidden).mean().backward(retain_graph=True)
            D(hidden).sum().backward()
            opt_d.step()
            opt_d.zero_grad()
    """
LATER_EPOCHS_SHARE_A_GRAPH = {
    "a helper": "unfreeze(epoch); hidden = G(x)",
    "a choice": "hidden = D(x) if epoch > 4 else x",
    "a flag": "G.requires_grad_(epoch > 4); hidden = G(x)",
    "an index": "hidden = [x, D(x)][min(epoch, 1)]",
}


def codes(statement):
    return [f.code for f in gradfix.check_source(program(EPOCHS.format(statement))).findings]


def test_a_flag_that_no_epoch_needs_is_dropped():
    assert codes("print(epoch, i); hidden = G(x)") == ["GF104"]


@pytest.mark.parametrize("name", LATER_EPOCHS_SHARE_A_GRAPH)
def test_a_flag_that_a_later_epoch_needs_stays(name):
    assert "GF104" not in codes(LATER_EPOCHS_SHARE_A_GRAPH[name])
