import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "non-leaf-in-optimizer"

NEAR_MISSES = {
    "the update makes a new leaf": """
        w = torch.randn(4, requires_grad=True)
        for x in batches:
            (x @ w).sum().backward()
            with torch.no_grad():
                w = w - 0.1 * w.grad
            w.requires_grad_()
        """,
    "it asks for gradients last": """
        code = (z * 2).requires_grad_()
        search = torch.optim.SGD([code], lr=0.1)
        code.sum().backward()
        search.step()
        """,
    "a move to the CPU": """
        code = torch.ones(3, requires_grad=True).to('cpu')
        search = torch.optim.SGD([code], lr=0.1)
        code.sum().backward()
        search.step()
        """,
    "it retains its gradient": """
        code = torch.ones(3, requires_grad=True) + 2
        code.retain_grad()
        search = torch.optim.SGD([code], lr=0.1)
        code.sum().backward()
        search.step()
        """,
}

REWRITES = {
    "replaced under no_grad, in a loop that may break": (
        "error",
        "safe",
        "w = w - ",
        """
          w = torch.randn(4, requires_grad=True)
          for x in batches:
              (x @ w).sum().backward()
              with torch.no_grad():
        -         w = w - 0.1 * w.grad
        +         w = (w - 0.1 * w.grad).detach().requires_grad_()
              if w.norm() > 1e9:
                  break
        """,
    ),
    "it starts from a leaf with another name": (
        "error",
        "unsafe",
        "w = w - ",
        """
          start = torch.randn(4, requires_grad=True)
          w = start
          for x in batches:
              (x @ w).sum().backward()
        -     w = w - 0.1 * w.grad
        +     w.data -= 0.1 * w.grad
              w.grad.zero_()
        """,
    ),
    "a network's output": (
        "error",
        "unsafe",
        "code = ",
        """
        - code = G(z)
        + code = G(z).detach().requires_grad_()
          search = torch.optim.SGD([code], lr=0.1)
          for x in batches:
              search.zero_grad()
              (code - x).pow(2).sum().backward()
              search.step()
        """,
    ),
    "replaced by its own update": (
        "error",
        "safe",
        "w = w - ",
        """
          w = torch.randn(4, requires_grad=True)
          for x in batches:
              (x @ w).sum().backward()
        -     w = w - 0.1 * w.grad
        +     w.data -= 0.1 * w.grad
              w.grad.zero_()
        """,
    ),
    "scaled, and updated by hand": (
        "error",
        "safe",
        "* 0.01",
        """
        - w = torch.randn(4, requires_grad=True) * 0.01
        + w = (torch.randn(4) * 0.01).requires_grad_()
          for x in batches:
              (x @ w).sum().backward()
              with torch.no_grad():
                  w -= 0.1 * w.grad
                  w.grad.zero_()
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
