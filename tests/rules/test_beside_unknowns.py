"""Faults that are found on a guess, since unknown code stands beside them."""

import pytest
from rules.programs import program

import gradfix

UNSEEN_WEIGHTS = """
    import unseen
    optimizer = torch.optim.SGD(unseen.weights(), lr=0.1)
    for x in batches:
        {first}
        G(x).sum().backward()
        optimizer.step()
    """
HISTORY = """
    def train(loader):
        history = []
        for x in loader:
            opt_g.zero_grad()
            G(x).sum().backward()
            {step}
            held_out = F.mse_loss(G(z), z)
            history.append(held_out)
        return history
    """
UNKNOWN_LAYER = """
    import unseen
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)
        def forward(self, x):
            return unseen.attend(self.layer(x))
    net = Net()
    tuner = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in batches:
        tuner.zero_grad()
        out = net(x)
        {beside}
        out.sum().backward(retain_graph=True)
        tuner.step()
    """
DECLARED = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)
        def forward(self, x):
            return self.layer(x){cut}
    class Trainer:
        def __init__(self, net: Net):
            self.net = net
            self.optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        def fit(self):
            for x in batches:
                self.optimizer.zero_grad()
                self.net(x).sum().backward()
                self.optimizer.step()
    """

# The rule, the program, what makes it faulty, and what makes it sound.
PAIRS = {
    "never cleared": (
        "gradient-leak",
        UNSEEN_WEIGHTS,
        {"first": "pass"},
        {"first": "optimizer.zero_grad()"},
    ),
    "a history that is returned": (
        "graph-hoarding",
        HISTORY,
        {"step": "opt_g.step()"},
        {"step": "pass"},
    ),
    "an unknown call in the forward pass": (
        "needless-retain-graph",
        UNKNOWN_LAYER,
        {"beside": "pass"},
        {"beside": "unseen.inspect(out)"},
    ),
    "a network that a signature names": (
        "cut-gradient",
        DECLARED,
        {"cut": ".detach()"},
        {"cut": ""},
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_the_fault_is_found_with_its_assumptions_and_no_safe_fix(name):
    rule, text, faulty, _ = PAIRS[name]
    (finding,) = gradfix.check_source(program(text.format(**faulty)), select=rule).findings
    assert finding.assumptions
    assert finding.fix.safety == "unsafe"


@pytest.mark.parametrize("name", PAIRS)
def test_its_sound_twin_is_left_alone(name):
    rule, text, _, sound = PAIRS[name]
    assert gradfix.check_source(program(text.format(**sound)), select=rule).findings == ()


def test_an_indexed_loss_of_unknown_size_is_a_warning():
    source = "def report(loss):\n    print(loss.data[0])\n"
    (finding,) = gradfix.check_source(source).findings
    assert (finding.code, finding.severity, finding.fix.safety) == ("GF401", "warning", "unsafe")
    assert "loss.item()" in gradfix.fix_source(source, unsafe_fixes=True)
