import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "inplace-on-leaf"

NEAR_MISSES = {
    "through data": """
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            for p in G.parameters():
                p.data.add_(p.grad, alpha=-0.1)
        """,
    "a frozen copy": """
        D.requires_grad_(False)
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
            for p in D.parameters():
                p.mul_(0.9)
        """,
    "an initialiser": """
        nn.init.zeros_(G[0].weight)
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "an average of weights": (
        "error",
        "safe",
        "p.mul_",
        """
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
              for p, q in zip(D.parameters(), G.parameters()):
        -         p.mul_(0.9).add_(q, alpha=0.1)
        +         with torch.no_grad():
        +             p.mul_(0.9).add_(q, alpha=0.1)
        """,
    ),
    "a total that starts as a leaf": (
        "error",
        "safe",
        "loss +=",
        """
          for x in batches:
              opt_g.zero_grad()
              loss = torch.zeros((), requires_grad=True)
        -     loss += G(x).sum()
        +     loss = loss + G(x).sum()
              loss.backward()
              opt_g.step()
        """,
    ),
    "a step of a forward pass": (
        "error",
        "unsafe",
        "query +=",
        """
          for x in batches:
              opt_g.zero_grad()
              query = G[0].bias
        -     query += G[2].bias
        +     query = query + G[2].bias
              (query * x).sum().backward()
              opt_g.step()
        """,
    ),
    "a buffer for results": (
        "error",
        "safe",
        "rows[i]",
        """
          for x in batches:
              opt_g.zero_grad()
        -     rows = torch.zeros(8, 4, requires_grad=True)
        +     rows = torch.zeros(8, 4)
              for i in range(8):
                  rows[i] = G(x[i])
              rows.sum().backward()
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
