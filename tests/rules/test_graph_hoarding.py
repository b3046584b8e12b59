import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "graph-hoarding"

NEAR_MISSES = {
    "the total is the loss": """
        total = 0
        for x in batches:
            total += G(x).sum()
        opt_g.zero_grad()
        total.backward()
        opt_g.step()
        """,
    "the list is the loss": """
        losses = []
        for x in batches:
            losses.append(G(x).sum())
        opt_g.zero_grad()
        torch.stack(losses).sum().backward()
        opt_g.step()
        """,
    "only numbers are kept": """
        total = 0
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            total += loss.item()
        """,
    "there is no graph": """
        total = 0
        for x in batches:
            with torch.no_grad():
                total += G(x).sum()
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "it goes to unseen code": """
        import unseen
        total = 0
        for x in batches:
            total += G(x).sum()
            opt_d.zero_grad()
            D(x).sum().backward()
            opt_d.step()
        unseen.finish(total)
        """,
    "it goes to an unseen caller": """
        def objective():
            total = 0
            for x in batches:
                total += G(x).sum()
                opt_d.zero_grad()
                D(x).sum().backward()
                opt_d.step()
            return total
        """,
}

REWRITES = {
    "a total": (
        "warning",
        "safe",
        "total +=",
        """
          total = 0
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     total += loss
        +     total += loss.detach()
          print(total)
        """,
    ),
    "a list": (
        "warning",
        "safe",
        ".append",
        """
          losses = []
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     losses.append(loss)
        +     losses.append(loss.detach())
          print(losses)
        """,
    ),
}


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    check_near_miss(RULE, NEAR_MISSES[reason])


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name):
    check_rewrite(RULE, *REWRITES[name])
