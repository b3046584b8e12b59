import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "missing-no-grad"

NEAR_MISSES = {
    "it trains in eval mode": """
        G.eval()
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
        """,
    "its outputs go backward later": """
        G.eval()
        total = 0
        for x in batches:
            total = total + G(x).sum()
        total.backward()
        opt_g.step()
        """,
}

REWRITES = {
    "a function": (
        "warning",
        "safe",
        "for held",
        """
        + @torch.no_grad()
          def evaluate():
              G.eval()
              total = 0
              for held_out in batches:
                  total += G(held_out).sum().item()
              return total
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
          print(evaluate())
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
