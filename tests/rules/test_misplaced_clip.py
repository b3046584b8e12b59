import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "misplaced-clip"

NEAR_MISSES = {
    "its result is logged": """
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
            print(nn.utils.clip_grad_norm_(G.parameters(), 10.0))
        """,
    "they are unscaled first": """
        scaler = torch.amp.GradScaler('cpu')
        for x in batches:
            opt_g.zero_grad()
            scaler.scale(G(x).sum()).backward()
            scaler.unscale_(opt_g)
            nn.utils.clip_grad_norm_(G.parameters(), 1.0)
            scaler.step(opt_g)
            scaler.update()
        """,
}

REWRITES = {
    "a single layer, while it is scaled": (
        "error",
        "unsafe",
        "clip_grad",
        """
          net, scaler = nn.Linear(4, 4), torch.amp.GradScaler("cpu")
          tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              scaler.scale(net(x).sum()).backward()
        +     scaler.unscale_(tuner)
              nn.utils.clip_grad_norm_(net.parameters(), 1.0)
              scaler.step(tuner)
              scaler.update()
        """,
    ),
    "after the step": (
        "error",
        "unsafe",
        "clip_grad",
        """
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
        -     opt_g.step()
              nn.utils.clip_grad_norm_(G.parameters(), 1.0)
        +     opt_g.step()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
