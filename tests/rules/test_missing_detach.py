import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "missing-detach"

NEAR_MISSES = {
    "a hook that has registered itself steps the generator": """
        class Hook:
            every = []
            def __init_subclass__(cls):
                Hook.every.append(cls())
        class Joint(Hook):
            def after(self):
                opt_g.step()
        for x in batches:
            opt_d.zero_grad()
            opt_g.zero_grad()
            D(G(x)).mean().backward()
            opt_d.step()
            for hook in Hook.every:
                hook.after()
            opt_g.zero_grad()
            G(x).mean().backward()
            opt_g.step()
        """,
    "an optimizer of unknown class takes weights by keyword too": """
        import unseen
        both = unseen.build(D.parameters(), backbone=G.parameters())
        for x in batches:
            opt_g.zero_grad()
            G(x).mean().backward()
            opt_g.step()
            both.zero_grad()
            D(G(x)).mean().backward()
            both.step()
        """,
    "the critic's update is off in eval mode": """
        D.eval()
        for x in batches:
            fake = G(z)
            if D.training:
                opt_d.zero_grad()
                D(fake).mean().backward()
                opt_d.step()
            opt_g.zero_grad()
            (-D(fake).mean()).backward()
            opt_g.step()
        """,
    "both optimizers take the gradients": """
        for x in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            D(G(z)).mean().backward()
            opt_d.step()
            opt_g.step()
        """,
    "an adapter is put inside an untrained network": """
        backbone, adapter = nn.Sequential(nn.Linear(4, 4)), nn.Linear(4, 4)
        backbone._modules["0"] = adapter
        tuner = torch.optim.SGD([*adapter.parameters(), *D.parameters()], lr=0.1)
        for x in batches:
            tuner.zero_grad()
            D(backbone(x)).mean().backward()
            tuner.step()
        """,
    "one optimizer holds both networks": """
        opt_all = torch.optim.SGD([*G.parameters(), *D.parameters()], lr=0.1)
        for x in batches:
            opt_all.zero_grad()
            D(G(x)).mean().backward()
            opt_all.step()
        """,
    "the update of the generator": """
        for x in batches:
            opt_d.zero_grad()
            D(x).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "the gradients are read": """
        for x in batches:
            opt_d.zero_grad()
            D(G(z)).mean().backward()
            opt_d.step()
            print([p.grad.norm() for p in G.parameters()])
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "a hand-written update": """
        for x in batches:
            G.zero_grad()
            opt_d.zero_grad()
            D(G(z)).mean().backward()
            opt_d.step()
            for p in G.parameters():
                p.data -= 0.1 * p.grad
        """,
    "a hook sees the gradient": """
        for x in batches:
            fake = G(z)
            fake.register_hook(print)
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "autograd.grad asks for the input": """
        for x in batches:
            fake = G(z)
            (slope,) = torch.autograd.grad(D(fake).sum(), fake, create_graph=True)
            opt_d.zero_grad()
            slope.norm().backward(inputs=list(D.parameters()))
            opt_d.step()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "the input has no graph": """
        for x in batches:
            with torch.no_grad():
                fake = G(z)
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "the producer is frozen": """
        for x in batches:
            G.requires_grad_(False)
            opt_d.zero_grad()
            D(G(z)).mean().backward()
            opt_d.step()
            G.requires_grad_(True)
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "unseen code gets the producer": """
        import unseen
        for x in batches:
            opt_d.zero_grad()
            D(G(z)).mean().backward()
            opt_d.step()
            unseen.update(G)
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "an unseen caller may step the producer": """
        def update(x):
            opt_d.zero_grad()
            D(G(x)).mean().backward()
            opt_d.step()
        """,
}

REWRITES = {
    "a crash": (
        "error",
        "safe",
        "D(fake).mean().backward()",
        """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     D(fake).mean().backward()
        +     D(fake.detach()).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
              opt_g.step()
        """,
    ),
    "waste": (
        "warning",
        "safe",
        "D(G(z)).sum()",
        """
          for x in batches:
              opt_d.zero_grad()
        -     D(G(z)).sum().backward()
        +     D(G(z).detach()).sum().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).mean().backward()
              opt_g.step()
        """,
    ),
    "by keyword": (
        "error",
        "safe",
        "input=fake",
        """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     D(input=fake).mean().backward()
        +     D(input=fake.detach()).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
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
