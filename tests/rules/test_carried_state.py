import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "carried-state"

NEAR_MISSES = {
    "nothing steps in eval mode": """
        G.eval()
        h = z
        for x in batches:
            h = G(h + x)
            opt_g.zero_grad()
            h.mean().backward(retain_graph=True)
            if G.training:
                opt_g.step()
        """,
    "the mode is the same under no_grad": """
        h = z
        for x in batches:
            h = G(h + x)
            if G.training:
                opt_g.zero_grad()
                h.mean().backward()
                opt_g.step()
            with torch.no_grad():
                if G.training:
                    h = h.clamp(-1, 1)
        """,
    "it is cut": """
        h = z
        for x in batches:
            h = G(h.detach() + x)
            opt_g.zero_grad()
            h.sum().backward()
            opt_g.step()
        """,
    "it is cut in place": """
        h = z
        for x in batches:
            h = G(h + x).tanh()
            opt_g.zero_grad()
            h.sum().backward()
            opt_g.step()
            h.detach_()
        """,
    "it starts afresh": """
        for x in batches:
            h = z
            for _ in range(3):
                h = G(h + x)
            opt_g.zero_grad()
            h.sum().backward()
            opt_g.step()
        """,
    "one loss spans the loop": """
        h = z
        for x in batches:
            h = G(h + x)
        opt_g.zero_grad()
        h.sum().backward()
        opt_g.step()
        """,
    "no step lies between": """
        h = z
        for x in batches:
            h = G(h + x)
            h.sum().backward(retain_graph=True)
        opt_g.step()
        """,
}

REWRITES = {
    "cut after the step": (
        "error",
        "safe",
        "h = G(",
        """
          h = z
          for x in batches:
              h = G(h + x)
              opt_g.zero_grad()
              h.sum().backward()
              opt_g.step()
        +     h = h.detach()
        """,
    ),
    "a bare detach": (
        "error",
        "safe",
        "h = G(",
        """
          h = z
          for x in batches:
              h = G(h + x)
              opt_g.zero_grad()
              h.sum().backward()
              opt_g.step()
        -     h.detach()
        +     h = h.detach()
        """,
    ),
    "a field behind a wrapper": (
        "error",
        "safe",
        "self.mean = out",
        """
          class Net(nn.Module):
              def __init__(self):
                  super().__init__()
                  self.layer, self.mean = nn.Linear(4, 4), torch.zeros(4)
              def forward(self, x):
                  out = self.layer(x + self.mean)
        -         self.mean = out.mean(0)
        +         self.mean = out.mean(0).detach()
                  return out
          net = nn.DataParallel(Net())
          tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
