import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "gradient-leak"

NEAR_MISSES = {
    "a hook clears after each step": """
        opt_g.register_step_post_hook(lambda optimizer, *_: optimizer.zero_grad())
        for x in batches:
            G(x).sum().backward()
            opt_g.step()
        """,
    "several batches for one step": """
        for i, x in enumerate(batches):
            G(x).sum().backward()
            if i % 2 == 1:
                opt_g.step()
                opt_g.zero_grad()
        """,
    "several tasks for one trunk": """
        for x in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            D(G(x)).sum().backward()
            G(x).norm().backward()
            opt_g.step()
            opt_d.step()
        """,
    "cleared through the module": """
        for x in batches:
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
            D.zero_grad()
            D(x).sum().backward()
            opt_d.step()
        """,
    "cleared by hand": """
        for x in batches:
            G(x).sum().backward()
            opt_g.step()
            for p in G.parameters():
                p.grad = None
        """,
    "the gradients are edited": """
        for x in batches:
            G(x).sum().backward()
            opt_g.step()
            for p in G.parameters():
                p.grad.mul_(0.9)
        """,
    "a gradient reversal": """
        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x.clone()
            @staticmethod
            def backward(ctx, slope):
                return -slope
        for x in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            D(Reverse.apply(G(x))).sum().backward()
            opt_g.step()
            D(x).sum().backward()
            opt_d.step()
        """,
    "unseen code gets the optimizer": """
        import unseen
        for x in batches:
            unseen.prepare(opt_g)
            G(x).sum().backward()
            opt_g.step()
        """,
    "an unseen caller may clear": """
        def update(x):
            G(x).sum().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "never cleared": (
        "error",
        "unsafe",
        "opt_g.step",
        """
          for x in batches:
        +     opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
        """,
    ),
    "from the other loss": (
        "error",
        "unsafe",
        "opt_d.step",
        """
          for x in batches:
              opt_g.zero_grad()
              D(G(z)).mean().backward()
              opt_g.step()
        +     opt_d.zero_grad()
              D(x).sum().backward()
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
