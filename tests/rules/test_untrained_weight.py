import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "untrained-weight"

NEAR_MISSES = {
    "a layer replaced before the optimizer": """
        net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        net[1] = nn.Linear(4, 2)
        tuner = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in batches:
            tuner.zero_grad()
            net(x).sum().backward()
            tuner.step()
        """,
    "a teacher hidden in a list": """
        class Pupil(nn.Module):
            def __init__(self, teacher):
                super().__init__()
                self.layer = nn.Linear(4, 4)
                self.teacher = [teacher]
            def forward(self, x):
                return self.teacher[0](self.layer(x))
        net = Pupil(D)
        tuner = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in batches:
            tuner.zero_grad()
            net(x).sum().backward()
            tuner.step()
        """,
    "a fixed judge": """
        for x in batches:
            opt_g.zero_grad()
            D(G(x)).sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "a parameter that is moved": (
        "error",
        "unsafe",
        "self.gain = ",
        """
          device = "cuda" if torch.cuda.is_available() else "cpu"
          class Scaled(nn.Module):
              def __init__(self):
                  super().__init__()
        -         self.gain = nn.Parameter(torch.ones(4)).to(device)
        +         self.gain = nn.Parameter(torch.ones(4).to(device))
                  self.layer = nn.Linear(4, 4).to(device)
              def forward(self, x):
                  return self.gain * self.layer(x.to(device))
          net = Scaled()
          tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
    "a model that is made again": (
        "error",
        "unsafe",
        "tuner = ",
        """
          net = nn.Linear(4, 4)
        - tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          net = nn.Linear(4, 2)
        + tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
    "a layer replaced by its index": (
        "error",
        "unsafe",
        "net[1] = ",
        """
          net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        - tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          net[1] = nn.Linear(4, 2)
        + tuner = torch.optim.SGD(net.parameters(), lr=0.1)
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
