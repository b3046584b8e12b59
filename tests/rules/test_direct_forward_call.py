import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "direct-forward-call"

NEAR_MISSES = {
    "a class": """
        nn.Sequential.forward(G, z)
        """,
    "super": """
        class Net(nn.Linear):
            def forward(self, x):
                return super().forward(x).relu()
        Net(4, 4)(z)
        """,
    "an autograd function": """
        class Twice(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * 2
        Twice().forward(None, z)
        """,
    "no module": """
        class Rover:
            def forward(self, distance):
                return distance
        model = Rover()
        model.forward(3)
        """,
    "its own __call__": """
        class Net(nn.Linear):
            def __call__(self, x):
                return self.forward(x) + 1
        Net(4, 4).forward(z)
        """,
    "its own forward": """
        class Net(nn.Module):
            def forward(self, x, again=True):
                return self.forward(x, False) if again else x
        Net()(z)
        """,
    "its own hook": """
        G.register_forward_hook(lambda module, args, out: G.forward(out))
        G(z)
        """,
    "anything from an unseen caller": """
        def advance(cursor):
            cursor.forward(1)
        """,
}

REWRITES = {
    "a module": (
        "warning",
        "safe",
        ".forward",
        """
        - y = G.forward(z)
        + y = G(z)
        """,
    ),
    "a hook changes the numbers": (
        "error",
        "unsafe",
        "G.forward",
        """
          G.register_forward_hook(lambda module, args, out: out * 2)
        - y = G.forward(z)
        + y = G(z)
        """,
    ),
    "only its use suggests a module": (
        "warning",
        "unsafe",
        ".forward",
        """
          def pull(model, x):
        -     model.forward(x).sum().backward()
        +     model(x).sum().backward()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
