"""A module's `forward` with no trainer in sight is analysed as if it were trained."""

import pytest
import torch

from gradfix import check_source, fix_source

MODULE = """\
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        self.drop = nn.Dropout(0.5, inplace={drops})

    {decorator}
    def forward(self, x):
        {body}
        return out
"""


def module(*body, decorator="", drops=False):
    return MODULE.format(body="\n        ".join(body), decorator=decorator, drops=drops)


def raises_in_training(source):
    names = {}
    exec(source, names)
    out = names["Block"]()(torch.randn(3, 4))
    try:
        if out.requires_grad:
            out.sum().backward()
    except RuntimeError as error:
        assert "inplace operation" in str(error)
        return True
    return False


FAULTY = {
    "residual": module("out = torch.relu(self.layer(x))", "out += x"),
    "method": module("out = self.layer(x).sigmoid()", "out.mul_(2)"),
    "item": module("out = self.layer(x).exp()", "out[:, 0] = 0"),
    "dropout": module("out = self.drop(torch.relu(self.layer(x)))", drops=True),
}
SOUND = {
    "nothing saved": module("out = self.layer(x)", "out += x"),
    "no weights behind": module("out = torch.relu(x)", "out += 2"),
    "no_grad": module("out = self.layer(x).relu()", "out += x", decorator="@torch.no_grad()"),
    "only in evaluation": module(
        "out = self.layer(x).sigmoid()", "if not self.training:", "    out *= 2"
    ),
    "not returned": module("out = self.layer(x)", "shown = out.sigmoid()", "shown *= 2"),
}


@pytest.mark.parametrize("source", FAULTY.values(), ids=FAULTY)
def test_an_overwrite_is_found_on_an_assumption(source):
    assert raises_in_training(source)
    result = check_source(source)
    (finding,) = result.findings
    assert (finding.rule, finding.fix.safety) == ("inplace-on-saved", "unsafe")
    assert any("is run with gradients on" in sentence for sentence in finding.assumptions)
    assert result.coverage == ()
    assert not raises_in_training(fix_source(source, unsafe_fixes=True))


@pytest.mark.parametrize("source", SOUND.values(), ids=SOUND)
def test_a_harmless_write_is_left(source):
    assert not raises_in_training(source)
    assert check_source(source).findings == ()


def test_a_trainer_in_sight_settles_the_assumption():
    trainer = "net = Block()\nnet(torch.randn(3, 4)).sum().backward()\n"
    (finding,) = check_source(FAULTY["residual"] + trainer).findings
    assert (finding.fix.safety, finding.assumptions) == ("safe", ())
