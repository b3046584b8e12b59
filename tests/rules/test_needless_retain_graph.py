import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "needless-retain-graph"

NEAR_MISSES = {
    "a metaclass registers it": """
        HOOKS = []
        class Meta(type):
            def __init__(cls, name, bases, members):
                HOOKS.extend([cls] if bases else [])
        class Hook(metaclass=Meta):
            pass
        class Again(Hook):
            def run(self, loss):
                loss.backward()
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            loss.backward(retain_graph=True)
            for hook in HOOKS:
                hook().run(loss)
            opt_g.step()
        """,
    "a subclass registers itself": """
        HOOKS = []
        class Hook:
            def __init_subclass__(cls):
                HOOKS.append(cls)
        class Again(Hook):
            def run(self, loss):
                loss.backward()
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            loss.backward(retain_graph=True)
            for hook in HOOKS:
                hook().run(loss)
            opt_g.step()
        """,
    "a second loss": """
        y = G(z)
        y.sum().backward(retain_graph=True)
        y.mean().backward()
        """,
    "a later autograd.grad": """
        y = G(z).sum()
        y.backward(retain_graph=True)
        torch.autograd.grad(y, list(G.parameters()))
        """,
    "another trip": """
        y = G(z)
        for x in batches:
            (y * x).sum().backward(retain_graph=True)
        """,
    "under a condition": """
        y = G(z)
        y.sum().backward(retain_graph=True)
        if z.sum() > 0:
            y.mean().backward()
        """,
    "in a handler": """
        y = G(z)
        try:
            y.sum().backward(retain_graph=True)
            print(1 / int(z.sum()))
        except ZeroDivisionError:
            y.mean().backward()
        """,
    "in the caller": """
        def first():
            y = G(z)
            y.sum().backward(retain_graph=True)
            return y
        first().mean().backward()
        """,
    "after a yield": """
        def outputs():
            y = G(z)
            y.sum().backward(retain_graph=True)
            yield y
        for y in outputs():
            y.mean().backward()
        """,
    "through a field": """
        class Trainer:
            def first(self):
                self.y = G(z)
                self.y.sum().backward(retain_graph=True)
            def second(self):
                self.y.mean().backward()
        """,
    "it comes from an unseen caller": """
        def update(loss):
            loss.backward(retain_graph=True)
            opt_g.step()
        """,
    "it goes to an unseen caller": """
        def first(x):
            y = G(x)
            y.sum().backward(retain_graph=True)
            return y
        """,
    "it goes to unseen code": """
        import unseen
        y = G(z)
        y.sum().backward(retain_graph=True)
        unseen.finish(y)
        """,
    "beside create_graph": """
        G(z).sum().backward(retain_graph=True, create_graph=True)
        """,
    "the flag is no literal": """
        keep = bool(z.sum() > 0)
        G(z).sum().backward(retain_graph=keep)
        """,
}

REWRITES = {
    "by keyword": (
        "warning",
        "safe",
        "retain_graph=True",
        """
          for x in batches:
              opt_g.zero_grad()
        -     G(x).sum().backward(retain_graph=True)
        +     G(x).sum().backward()
              opt_g.step()
        """,
    ),
    "by position": (
        "warning",
        "safe",
        "z, True",
        """
          for x in batches:
              opt_g.zero_grad()
        -     G(x).backward(z, True)
        +     G(x).backward(z)
              opt_g.step()
        """,
    ),
    "only the last of two": (
        "warning",
        "safe",
        "y.norm()",
        """
          y = G(z)
          y.sum().backward(retain_graph=True)
        - y.norm().backward(retain_graph=True)
        + y.norm().backward()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
