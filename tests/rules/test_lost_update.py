import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "lost-update"

NEAR_MISSES = {
    "the new value is collected": """
        G(z).sum().backward()
        fast = []
        for p in G.parameters():
            p = p - 0.1 * p.grad
            fast.append(p)
        """,
    "gradients are set by hand": """
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            for p in G.parameters():
                p.grad = torch.ones_like(p)
            opt_g.step()
        """,
    "unseen code gets the loss": """
        import unseen
        for x in batches:
            opt_g.zero_grad()
            loss = G(x).sum()
            unseen.descend(loss)
            opt_g.step()
        """,
    "the generator steps on every third batch": """
        for i, x in enumerate(batches):
            opt_g.zero_grad()
            G(x).sum().backward()
            if i % 3 == 0:
                opt_g.step()
        """,
}

REWRITES = {
    "no backward": (
        "error",
        "unsafe",
        "opt_g.step",
        """
          for x in batches:
              opt_g.zero_grad()
              loss = F.mse_loss(G(x), z)
        +     loss.backward()
              opt_g.step()
        """,
    ),
    "no backward, and the clear is not the loop's first line": (
        "error",
        "unsafe",
        "opt_g.step",
        """
          for x in batches:
              loss = F.mse_loss(G(x), z)
              opt_g.zero_grad()
        +     loss.backward()
              opt_g.step()
        """,
    ),
    "no backward, in a helper": (
        "error",
        "unsafe",
        "opt_g.step",
        """
          def update(x):
              opt_g.zero_grad()
              loss = F.mse_loss(G(x), z)
        +     loss.backward()
              opt_g.step()
          for x in batches:
              update(x)
        """,
    ),
    "no backward, under a scaler": (
        "error",
        "unsafe",
        "scaler.step",
        """
          scaler = torch.amp.GradScaler("cpu", enabled=False)
          for x in batches:
              opt_g.zero_grad()
              loss = F.mse_loss(G(x), z)
        +     scaler.scale(loss).backward()
              scaler.step(opt_g)
              scaler.update()
        """,
    ),
    "one of two optimizers never steps, under a scaler": (
        "error",
        "unsafe",
        ".backward",
        """
          scaler = torch.amp.GradScaler("cpu")
          for x in batches:
              opt_g.zero_grad()
              opt_d.zero_grad()
              scaler.scale(D(G(x)).sum()).backward()
              scaler.step(opt_g)
        +     scaler.step(opt_d)
              scaler.update()
        """,
    ),
    "no step": (
        "error",
        "unsafe",
        ".backward",
        """
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
        +     opt_g.step()
        """,
    ),
    "into the variable of a loop": (
        "error",
        "unsafe",
        "p = p",
        """
          for x in batches:
              G.zero_grad()
              G(x).sum().backward()
              with torch.no_grad():
                  for p in G.parameters():
        -             p = p - 0.1 * p.grad
        +             p -= 0.1 * p.grad
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
