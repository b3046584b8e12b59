import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "missing-graph"

NEAR_MISSES = {
    "the program tests for the gradient": """
        image = torch.randn(8, 4)
        G(image).sum().backward()
        if image.grad is not None:
            print(image.grad.norm())
        """,
    "the activation's gradient is retained": """
        hidden = G(z)
        hidden.retain_grad()
        D(hidden).sum().backward()
        print(hidden.grad.norm())
        """,
    "only the backward call is under no_grad": """
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            with torch.no_grad():
                loss.backward()
            opt_g.step()
        """,
    "the flag is set afterwards": """
        x = torch.rand(8, 4)
        x.requires_grad = True
        print(torch.autograd.grad(G(x).sum(), x))
        """,
}

REWRITES = {
    "an input that serves every trip": (
        "error",
        "unsafe",
        "image = ",
        """
        - image = torch.randn(8, 4)
        + image = torch.randn(8, 4).requires_grad_()
          for _ in batches:
              G(image).sum().backward()
              print(image.grad.abs())
        """,
    ),
    "a saliency map in an evaluation": (
        "error",
        "safe",
        ".backward",
        """
          with torch.no_grad():
              for x in batches:
        -         probe = x.clone().requires_grad_()
        -         score = G(probe).sum()
        -         score.backward()
        +         with torch.enable_grad():
        +             probe = x.clone().requires_grad_()
        +             score = G(probe).sum()
        +             score.backward()
                  print(probe.grad.norm())
        """,
    ),
    "a weight that never asks": (
        "error",
        "safe",
        "w = ",
        """
        - w = torch.zeros(4)
        + w = torch.zeros(4).requires_grad_()
          fit = torch.optim.SGD([w], lr=0.1)
          for x in batches:
              fit.zero_grad()
              (x @ w).sum().backward()
              fit.step()
        """,
    ),
    "the gradient of a plain input": (
        "error",
        "safe",
        "image = ",
        """
        - image = torch.randn(8, 4)
        + image = torch.randn(8, 4).requires_grad_()
          G(image).sum().backward()
          print(image.grad.abs())
        """,
    ),
    "the gradient of an activation": (
        "error",
        "safe",
        "hidden = ",
        """
          hidden = G(z)
        + hidden.retain_grad()
          D(hidden).sum().backward()
          print(hidden.grad.norm())
        """,
    ),
    "asked after the forward pass": (
        "error",
        "safe",
        "requires_grad_",
        """
          image = torch.randn(8, 4)
        - score = G(image).sum()
          image.requires_grad_()
        + score = G(image).sum()
          print(torch.autograd.grad(score, image))
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
