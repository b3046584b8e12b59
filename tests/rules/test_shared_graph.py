import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "shared-graph"

NEAR_MISSES = {
    "the losses are added": """
        for x in batches:
            y = G(x)
            opt_g.zero_grad()
            (y.sum() + y.norm()).backward()
            opt_g.step()
        """,
    "each has its own forward": """
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            G(x).norm().backward()
            opt_g.step()
        """,
    "the shared part saves nothing": """
        w = torch.ones(4, requires_grad=True)
        y = w + 1
        y.sum().backward()
        y.norm().backward()
        """,
    "the branches exclude each other": """
        for x in batches:
            opt_g.zero_grad()
            y = G(x)
            large = x.sum().item() > 0
            if large:
                y.sum().backward()
            if not large:
                y.norm().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "two tasks": (
        "error",
        "safe",
        "y.sum()",
        """
          for x in batches:
              opt_g.zero_grad()
              y = G(x)
        -     y.sum().backward()
        +     y.sum().backward(retain_graph=True)
              y.norm().backward()
              opt_g.step()
        """,
    ),
    "a penalty": (
        "error",
        "safe",
        "autograd.grad",
        """
          for x in batches:
              x = x.clone().requires_grad_()
              y = D(x).sum()
        -     (slope,) = torch.autograd.grad(y, x)
        +     (slope,) = torch.autograd.grad(y, x, create_graph=True)
              opt_d.zero_grad()
              (y + slope.norm()).backward()
              opt_d.step()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
