import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "missing-create-graph"

NEAR_MISSES = {
    "it makes an adversarial input": """
        for x in batches:
            opt_g.zero_grad()
            x = x.clone().requires_grad_()
            (slope,) = torch.autograd.grad(G(x).sum(), x)
            G(x + 0.1 * slope.sign()).sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "the whole loss": (
        "error",
        "safe",
        "autograd.grad",
        """
          for x in batches:
              opt_g.zero_grad()
              x = x.clone().requires_grad_()
        -     (slope,) = torch.autograd.grad(G(x).sum(), x)
        +     (slope,) = torch.autograd.grad(G(x).sum(), x, create_graph=True)
              slope.pow(2).sum().backward()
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
