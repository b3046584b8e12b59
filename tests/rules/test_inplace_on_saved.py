import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "inplace-on-saved"

NEAR_MISSES = {
    "the output is not saved": """
        for x in batches:
            y = G(x)
            y += x
            opt_g.zero_grad()
            y.sum().backward()
            opt_g.step()
        """,
    "an in-place layer on a fresh sum": """
        for x in batches:
            opt_g.zero_grad()
            F.relu(G(x) + x, inplace=True).sum().backward()
            opt_g.step()
        """,
    "the write follows the backward": """
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(G(x), z).backward()
            opt_g.step()
            z.fill_(1)
        """,
    "the write goes to a clone": """
        for x in batches:
            y = G(x).exp().clone()
            y[0] = 0
            opt_g.zero_grad()
            y.sum().backward()
            opt_g.step()
        """,
    "the name holds a number": """
        for x in batches:
            scale = 2
            loss = G(x).sum() * scale
            scale += 1
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        """,
}

REWRITES = {
    "an entry of a dict": (
        "error",
        "safe",
        "+= 1",
        """
          for x in batches:
              opt_g.zero_grad()
              held = {"out": G(x).tanh()}
        -     held["out"] += 1
        +     held["out"] = held["out"] + 1
              held["out"].sum().backward()
              opt_g.step()
        """,
    ),
    "an augmented assignment": (
        "error",
        "safe",
        "y +=",
        """
          for x in batches:
              y = G(x).relu()
        -     y += x
        +     y = y + x
              opt_g.zero_grad()
              y.sum().backward()
              opt_g.step()
        """,
    ),
    "an in-place layer": (
        "error",
        "safe",
        "inplace=",
        """
          for x in batches:
        -     y = F.relu(G(x).exp(), inplace=True)
        +     y = F.relu(G(x).exp())
              opt_g.zero_grad()
              y.sum().backward()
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
