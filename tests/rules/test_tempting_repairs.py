"""Programs for which a repair that fits their near relatives would be wrong."""

import pytest
from rules.programs import error_of, program

import gradfix

# Each runs. Plain `apply` must leave it as it is.
RUNNING = {
    "a tensor in a tuple is asked for its gradient later": """
        kept = []
        for x in batches:
            hidden = G(x)
            hidden.retain_grad()
            opt_g.zero_grad()
            hidden.sum().backward()
            opt_g.step()
            kept.append((x, hidden))
        print([hidden.grad.norm() for _, hidden in kept])
        """,
    "the last record gets an entry after the loop": """
        history = []
        for x in batches:
            record = {"loss": G(x).sum()}
            opt_g.zero_grad()
            record["loss"].backward()
            opt_g.step()
            history.append(record)
        record["final"] = True
        print(history[-1]["final"])
        """,
    "the look-up of what a hook stores may fail": """
        import contextlib

        seen = {}
        G.register_forward_hook(lambda module, inputs, output: seen.update({"out": output}))
        for x in batches:
            loss = G.forward(x).sum()
            with contextlib.suppress(KeyError):
                loss = loss + seen["out"].pow(2).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        """,
}
# Each raises. Whatever plain `apply` does, it does not write this text.
RAISING = {
    "a constructor's snapshot of an output stays the old one": (
        "def forward(self, x):\n        self.start",
        """
        class Anchored(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.start = self.layer(z)

            def forward(self, x):
                return self.layer(x).sum()

        model = Anchored()
        opt = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            opt.zero_grad()
            (model(x) + F.mse_loss(model.layer(z), model.start)).backward()
            opt.step()
        """,
    ),
    "a snapshot of the weights stays the old one": (
        "    start = G[0].weight",
        """
        start = G[0].weight.tanh()
        for x in batches:
            opt_g.zero_grad()
            (G(x).sum() + F.mse_loss(G[0].weight, start)).backward()
            opt_g.step()
        """,
    ),
    "a constructor's random projection is drawn once": (
        "def forward(self, x):\n        self.mix",
        """
        class Projected(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.mix = torch.randn(4, 4) @ self.layer.weight

            def forward(self, x):
                return self.layer(x)

        model = Projected()
        opt = torch.optim.SGD(model.parameters(), lr=0.1)
        for x in batches:
            opt.zero_grad()
            (model(x) @ model.mix).sum().backward()
            opt.step()
        """,
    ),
    "a consistency between two inputs trains both sides": (
        ".detach()",
        """
        for x in batches:
            opt_g.zero_grad()
            clean = G(x)
            clean.pow(2).mean().backward()
            noisy = G(x + 0.1 * torch.randn_like(x))
            F.kl_div(noisy.log_softmax(1), clean.softmax(1), reduction="batchmean").backward()
            opt_g.step()
        """,
    ),
    "an optional argument may be a number": (
        "scale.clone()",
        """
        def scaled(x, scale=1.0):
            return G(x) * scale

        running = torch.ones(4)
        for x in batches:
            loss = scaled(x, running).sum() + scaled(x).sum()
            running.mul_(0.9)
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        """,
    ),
}


@pytest.mark.parametrize("name", RUNNING)
def test_a_running_program_stays(name):
    source = program(RUNNING[name])
    assert error_of(source) is None
    assert gradfix.fix_source(source) == source


@pytest.mark.parametrize("name", RAISING)
def test_a_crash_is_reported_without_the_tempting_repair(name):
    tempting, text = RAISING[name]
    source = program(text)
    assert error_of(source) is not None
    assert any(finding.raises for finding in gradfix.check_source(source).findings)
    assert tempting not in gradfix.fix_source(source)
