import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "ineffective-freeze"

NEAR_MISSES = {
    "nothing steps those weights": """
        D.requires_grad = False
        for x in batches:
            opt_g.zero_grad()
            D(G(x)).sum().backward()
            opt_g.step()
        """,
    "a parameter's flag": """
        G[0].weight.requires_grad = False
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "a misspelling": (
        "error",
        "unsafe",
        "p.require",
        """
          for p in G[0].parameters():
        -     p.require_grad = False
        +     p.requires_grad = False
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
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
