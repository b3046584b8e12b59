import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "early-step"

NEAR_MISSES = {
    "one optimizer steps twice with no clear, after a forward pass each": """
        for x in batches:
            opt_d.zero_grad()
            D(x).mean().backward()
            opt_d.step()
            D(z).mean().backward()
            opt_d.step()
        """,
    "the clip and the step use the gradients of the last batch": """
        for x in batches:
            nn.utils.clip_grad_norm_(D.parameters(), 1.0)
            opt_d.step()
            opt_d.zero_grad()
            D(x).mean().backward()
        """,
    "what steps is an average of the weights": """
        import unseen
        average = unseen.find("average")(G.parameters())
        for x in batches:
            loss = G(x).mean()
            average.step(G.parameters())
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        """,
    "an update by hand that finds no gradient": """
        for x in batches:
            loss = D(x).mean()
            D.zero_grad()
            with torch.no_grad():
                for p in D.parameters():
                    if p.grad is not None:
                        p -= 0.1 * p.grad
            loss.backward()
        """,
    "the step follows both passes": """
        for x in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            a, b = G(x).sum(), D(x).sum()
            a.backward()
            b.backward()
            opt_g.step()
            opt_d.step()
        """,
    "it steps another network": """
        for x in batches:
            later = G(x).sum()
            opt_d.zero_grad()
            D(x).sum().backward()
            opt_d.step()
            opt_g.zero_grad()
            later.backward()
            opt_g.step()
        """,
    "the step has no gradients": """
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            opt_g.step()
            loss.backward()
            opt_g.step()
        """,
    "the weight is not saved": """
        head = nn.Linear(4, 1)
        opt_h = torch.optim.SGD(head.parameters(), lr=0.1)
        for x in batches:
            a, b = head(x).sum(), head(x).mean()
            opt_h.zero_grad()
            a.backward()
            opt_h.step()
            opt_h.zero_grad()
            b.backward()
            opt_h.step()
        """,
}

REWRITES = {
    "the later loss waits": (
        "error",
        "safe",
        "g_loss.backward",
        """
          for x in batches:
              fake = G(z)
              d_loss = D(fake.detach()).mean()
        -     g_loss = D(fake).sum()
              opt_d.zero_grad()
              d_loss.backward()
              opt_d.step()
              opt_g.zero_grad()
        +     g_loss = D(fake).sum()
              g_loss.backward()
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
