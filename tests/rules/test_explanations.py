"""The example in each explanation is true: gradfix makes that change, and the result runs."""

import re
from textwrap import indent

import pytest
from rules.programs import error_of, sides

import gradfix
from gradfix._rules.catalog import RULES

SETUP = """\
import torch
from torch import nn

def network(width=4):
    return nn.Sequential(nn.Linear(width, 4), nn.Tanh(), nn.Linear(4, 4))

def descent(module):
    return torch.optim.SGD(module.parameters(), lr=0.1)

criterion, distance, l1 = nn.MSELoss(), nn.MSELoss(), nn.L1Loss()
loader = torch.randn(3, 64, 4)
zeros, ones, noise = torch.zeros(64, 4), torch.ones(64, 4), torch.randn(64, 4)
"""
GAN = """\
generator, discriminator = network(), network()
g_optimizer, d_optimizer = descent(generator), descent(discriminator)
for real in loader:
    g_optimizer.zero_grad()
"""
CLEARED_GAN = GAN + "    d_optimizer.zero_grad()\n"
FAKE = "    fake = generator(noise)\n"
MODEL = """\
model = network()
optimizer, total = descent(model), 0
for images in loader:
"""
CLEARED = MODEL + "    optimizer.zero_grad()\n"
LOSS = "    loss = model(images).sum()\n"
STEP = "    optimizer.step()\n"
UPDATE = LOSS + "    loss.backward()\n" + STEP
MAIN = "if __name__ == '__main__':\n"

# What stands above and below each example, which is indented as the body of a block.
SURROUNDINGS = {
    "missing-detach": (
        CLEARED_GAN,
        "    g_optimizer.zero_grad()\n"
        "    criterion(discriminator(fake), ones).backward()\n    g_optimizer.step()\n",
    ),
    "forward-outside-loop": (
        "generator = network(100)\noptimizer = descent(generator)\nif __name__ == '__main__':\n",
        "        optimizer.zero_grad()\n",
    ),
    "stale-output": (CLEARED_GAN + FAKE, ""),
    "needless-retain-graph": (CLEARED + LOSS, STEP),
    "direct-forward-call": (MODEL, ""),
    "early-step": (CLEARED_GAN + FAKE, ""),
    "carried-state": (
        "rnn, hidden, target = nn.RNN(4, 4), torch.zeros(1, 4), ones\noptimizer = descent(rnn)\n"
        "for window in loader:\n    optimizer.zero_grad()\n",
        "",
    ),
    "shared-graph": (
        "trunk = network()\noptimizer = descent(trunk)\n"
        "for images in loader:\n    optimizer.zero_grad()\n",
        "",
    ),
    "inplace-on-saved": (
        "conv = nn.Conv1d(64, 64, 1)\noptimizer = descent(conv)\n"
        "for x in loader:\n    optimizer.zero_grad()\n    shortcut = x\n",
        "    out.sum().backward()\n" + STEP,
    ),
    "uncalled-method": (MODEL, LOSS + "    loss.backward()\n" + STEP),
    "gradient-leak": (
        GAN + FAKE + "    g_loss = criterion(discriminator(fake), ones)\n"
        "    d_loss = criterion(discriminator(fake.detach()), zeros)\n",
        "",
    ),
    "cut-gradient": (GAN + FAKE, ""),
    "graph-hoarding": (CLEARED + LOSS, "print(total)\n"),
    "inplace-on-leaf": (
        "weight = torch.ones(4, requires_grad=True)\n"
        "for x in loader:\n    loss = (x * weight).sum()\n",
        "",
    ),
    "non-leaf-in-optimizer": (MAIN, "    latent.sum().backward()\n" + STEP),
    "undetached-export": (CLEARED, "    output.sum().backward()\n" + STEP),
    "non-scalar-backward": (CLEARED, STEP),
    "missing-graph": (CLEARED, "    slope.sum().backward()\n" + STEP),
    "lost-update": (MODEL + LOSS, ""),
    "untrained-weight": (
        "model = network()\n" + MAIN,
        "for images in loader:\n    optimizer.zero_grad()\n" + UPDATE,
    ),
    "ineffective-freeze": (CLEARED, UPDATE),
    "misplaced-clip": (CLEARED + LOSS, ""),
    "missing-create-graph": (
        CLEARED + "    points = images.clone().requires_grad_()\n    score = model(points).sum()\n",
        "    loss.backward()\n" + STEP,
    ),
    "missing-no-grad": (CLEARED + UPDATE + MAIN, ""),
    "removed-api": (CLEARED + LOSS, ""),
}
# A line that an example leaves to the reader, and the line that it follows.
UNSAID = {"features = trunk(images)\n": "kind_loss, size_loss = features.sum(), features.norm()\n"}
RAISING = {
    "missing-detach",
    "forward-outside-loop",
    "stale-output",
    "early-step",
    "carried-state",
    "shared-graph",
    "inplace-on-saved",
    "inplace-on-leaf",
    "non-leaf-in-optimizer",
    "undetached-export",
    "non-scalar-backward",
    "missing-graph",
    "removed-api",
}


def programs(rule):
    (example,) = re.findall(r"(?m)(?:^    .*\n)+", rule.explanation)
    above, below = SURROUNDINGS[rule.name]
    for side in sides(example):
        for said, unsaid in UNSAID.items():
            side = side.replace(said, said + unsaid)
        yield SETUP + above + indent(side, "    ") + below


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.name)
def test_example(rule):
    before, after = programs(rule)
    assert (error_of(before) is not None) == (rule.name in RAISING)
    assert error_of(after) is None
    assert [finding.rule for finding in gradfix.check_source(before).findings] == [rule.name]
    assert gradfix.fix_source(before, unsafe_fixes=True) == after
