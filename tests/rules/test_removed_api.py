import pytest
from rules.checks import check_near_miss, check_rewrite
from rules.programs import SETUP

import gradfix

RULE = "removed-api"

NEAR_MISSES = {
    "a total of one element": """
        loss = torch.zeros(1)
        loss = loss + G(z).sum()
        loss.backward()
        print(loss.data[0])
        """,
    "a loss with one dimension": """
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum().view(1)
            loss.backward()
            opt_g.step()
            print(loss.data[0])
        """,
    "labels that are floats": """
        for x in batches:
            opt_g.zero_grad()
            F.binary_cross_entropy_with_logits(G(x), torch.full((8, 4), 1.0)).backward()
            opt_g.step()
        """,
    "a dimension is added in place": """
        for x in batches:
            opt_g.zero_grad()
            G(x).sum().backward()
            opt_g.step()
            mean = x.mean()
            mean.unsqueeze_(0)
            print(mean[0])
        """,
    "a loss times an array": """
        import numpy as np
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            loss.backward()
            print((loss.detach() * np.ones(2))[0])
        """,
}

REWRITES = {
    "an index after data and cpu": (
        "error",
        "safe",
        "print(",
        """
          for x in batches:
              opt_g.zero_grad()
              loss = F.mse_loss(G(x), z) * 2
              loss.backward()
              opt_g.step()
        -     print(loss.data.cpu()[0])
        +     print(loss.item())
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])


def test_async_is_renamed_though_it_does_not_parse():
    before = SETUP + "def load(x):\n    return x.cuda(async=True)  # not .cuda(async=False)\n"
    assert gradfix.fix_source(before) == before.replace("async=True", "non_blocking=True")
