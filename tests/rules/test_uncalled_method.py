import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "uncalled-method"

NEAR_MISSES = {
    "it is called later": """
        clear = opt_g.zero_grad
        for x in batches:
            clear()
            G(x).sum().backward()
            opt_g.step()
        """,
    "it is handed on": """
        import atexit as hooks
        hooks.unregister(opt_g.zero_grad)
        G(z).sum().backward()
        """,
    "it is no tensor": """
        class Order:
            item = 3
        total = 1 + Order().item
        G(z).sum().backward()
        """,
    "anything from an unseen caller": """
        def show(order):
            G(z).sum().backward()
            return 1 + order.item
        """,
}

REWRITES = {
    "it raises": (
        "error",
        "safe",
        "loss.item",
        """
          total = 0
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     total += loss.item
        +     total += loss.item()
        """,
    ),
    "it does nothing": (
        "error",
        "unsafe",
        "opt_g.zero_grad",
        """
          for x in batches:
        -     opt_g.zero_grad
        +     opt_g.zero_grad()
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
