import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "undetached-export"

NEAR_MISSES = {
    "under no_grad": """
        for x in batches:
            opt_g.zero_grad()
            out = G(x)
            with torch.no_grad():
                print(out.numpy())
            out.sum().backward()
            opt_g.step()
        """,
    "indices": """
        for x in batches:
            opt_g.zero_grad()
            out = G(x)
            print(out.argmax(1).numpy())
            out.sum().backward()
            opt_g.step()
        """,
    "the program asks first": """
        def shown(t):
            if t.requires_grad:
                t = t.detach()
            return t.numpy()
        for x in batches:
            opt_g.zero_grad()
            out = G(x)
            print(shown(out))
            out.sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "a list for NumPy": (
        "error",
        "safe",
        "np.mean",
        """
          import numpy as np
          for x in batches:
              opt_g.zero_grad()
              parts = [G(x).sum(), G(z).sum()]
        -     print(np.mean(parts))
        +     print(np.mean([part.detach() for part in parts]))
              sum(parts).backward()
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
