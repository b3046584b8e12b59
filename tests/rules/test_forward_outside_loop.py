import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "forward-outside-loop"

NEAR_MISSES = {
    "gradients only accumulate": """
        fake = G(z)
        for x in batches:
            F.mse_loss(fake, x).backward(retain_graph=True)
        opt_g.step()
        """,
    "the value is refreshed": """
        fake = G(z)
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(fake, x).backward()
            opt_g.step()
            fake = G(z)
        """,
    "the loop is left": """
        fake = G(z)
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(fake, x).backward()
            opt_g.step()
            break
        """,
    "the loop steps another network": """
        fake = G(z).detach()
        for x in batches:
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
        """,
    "an optimised leaf": """
        code = torch.randn(8, 4, requires_grad=True)
        opt_z = torch.optim.SGD([code], lr=0.1)
        for x in batches:
            opt_z.zero_grad()
            F.mse_loss(G(code), x).backward()
            opt_z.step()
        """,
    "a constant target": """
        with torch.no_grad():
            target = G(z)
        for x in batches:
            opt_g.zero_grad()
            F.mse_loss(G(x), target).backward()
            opt_g.step()
        """,
}

REWRITES = {
    "moved with its noise": (
        "error",
        "safe",
        "F.mse_loss",
        """
        - noise = torch.randn(8, 4)  # fresh
        - fake = G(noise)
          for x in batches:
        +     noise = torch.randn(8, 4)  # fresh
        +     fake = G(noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
              opt_g.step()
        """,
    ),
    "fixed noise stays": (
        "error",
        "safe",
        "F.mse_loss",
        """
          fixed_noise = torch.randn(8, 4)
        - fake = G(fixed_noise)
          for x in batches:
        +     fake = G(fixed_noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
              opt_g.step()
        """,
    ),
    "copied if read before": (
        "error",
        "safe",
        "F.mse_loss",
        """
          noise = torch.randn(8, 4)
          fake = G(noise)
          print(fake)
          for x in batches:
        +     noise = torch.randn(8, 4)
        +     fake = G(noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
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
