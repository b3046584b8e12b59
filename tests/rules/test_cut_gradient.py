import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "cut-gradient"

NEAR_MISSES = {
    "a teacher in eval mode is listed in the optimizer": """
        both = torch.optim.SGD([*G.parameters(), *D.parameters()], lr=0.1)
        D.eval()
        for x in batches:
            with torch.no_grad():
                target = D(x)
            both.zero_grad()
            F.mse_loss(G(x), target).backward()
            both.step()
        """,
    "an advantage weighs what an unseen caller gives": """
        def update(log_probs, batch, rewards):
            advantage = (rewards - D(batch)).detach()
            opt_d.zero_grad()
            (log_probs * advantage).mean().backward()
            opt_d.step()
        """,
    "a residual network adds its detached input": """
        class Residual(nn.Module):
            def forward(self, x):
                return x + D(x)

        for x in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            fake = G(z)
            (fake - x).abs().mean().backward()
            Residual()(fake.detach()).mean().backward()
            opt_d.step()
            opt_g.step()
        """,
    "a target": """
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(G(x), G(z).detach()).backward()
            opt_g.step()
        """,
    "a baseline": """
        for x in batches:
            y = G(x)
            opt_g.zero_grad()
            (y * (x - y.mean().item())).sum().backward()
            opt_g.step()
        """,
    "a straight-through estimator": """
        for x in batches:
            y = G(x)
            opt_g.zero_grad()
            (y + (y.round() - y).detach()).norm().backward()
            opt_g.step()
        """,
    "a cut under a condition": """
        for x in batches:
            extra = G(z).norm()
            if x.sum() > 0:
                extra = extra.detach()
            opt_g.zero_grad()
            (G(x).sum() + extra).backward()
            opt_g.step()
        """,
    "through NumPy": """
        for x in batches:
            extra = torch.from_numpy(G(z).detach().numpy()).sum()
            opt_g.zero_grad()
            (G(x).sum() + extra).backward()
            opt_g.step()
        """,
    "an operation with no gradient": """
        for x in batches:
            y = G(x)
            opt_g.zero_grad()
            (y.sum() + (y > 0).float().sum()).backward()
            opt_g.step()
        """,
}

REWRITES = {
    "the whole loss": (
        "error",
        "safe",
        ".detach()",
        """
          for x in batches:
        -     loss = G(x).detach().sum()
        +     loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    ),
    "one term": (
        "error",
        "unsafe",
        ".item()",
        """
          for x in batches:
              y = G(x)
        -     loss = y.sum() + y.norm().item()
        +     loss = y.sum() + y.norm()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
