import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "non-scalar-backward"

NEAR_MISSES = {
    "one sample": """
        for x in batches:
            opt_g.zero_grad()
            G(torch.randn(1, 4)).sum(1).backward()
            opt_g.step()
        """,
    "reduced later": """
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(G(x), z, reduction='none').sum().backward()
            opt_g.step()
        """,
    "summed by Python": """
        for x in batches:
            opt_g.zero_grad()
            sum(G(z).sum(1)).backward()
            opt_g.step()
        """,
    "the reduction is set later": """
        criterion = nn.MSELoss(reduction='none')
        criterion.reduction = 'sum'
        for x in batches:
            opt_g.zero_grad()
            criterion(G(z), z).backward()
            opt_g.step()
        """,
}

REWRITES = {
    "batches from a loader": (
        "error",
        "safe",
        ".backward",
        """
          data = torch.utils.data.TensorDataset(z, z)
          for x, y in torch.utils.data.DataLoader(data, batch_size=4):
              opt_g.zero_grad()
              loss = (G(x) - y).pow(2).sum(dim=1)
        -     loss.backward()
        +     loss.mean().backward()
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
