import pytest
from rules.checks import check_near_miss, check_rewrite

RULE = "stale-output"

NEAR_MISSES = {
    "two methods build a term anew before it is used again": """
        class Trainer:
            def forward(self):
                self.codes = D(G(z))

            def score(self):
                self.term = self.codes.pow(2).mean()

            def update(self, optimizer):
                self.forward()
                self.score()
                optimizer.zero_grad()
                self.term.backward()
                optimizer.step()

        trainer = Trainer()
        for x in batches:
            trainer.update(opt_g)
            trainer.update(opt_d)
        """,
    "it serves as a constant": """
        for x in batches:
            score = D(x)
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            (G(x) * score.detach()).mean().backward()
            opt_g.step()
        """,
    "it only picks rows": """
        for x in batches:
            score = D(x)
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            G(x)[score > 0].sum().backward()
            opt_g.step()
        """,
    "it is only printed": """
        for x in batches:
            score = D(x)
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            print(score.mean())
            opt_g.zero_grad()
            D(G(z)).mean().backward()
            opt_g.step()
        """,
    "its graph is intact": """
        for x in batches:
            fake = G(z)
            opt_d.zero_grad()
            D(fake.detach()).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(fake).mean().backward()
            opt_g.step()
        """,
    "it is computed again": """
        for x in batches:
            score = D(x)
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            score = D(G(z))
            opt_g.zero_grad()
            score.mean().backward()
            opt_g.step()
        """,
}

REWRITES = {
    "computed again": (
        "error",
        "safe",
        "score.sum()",
        """
          for x in batches:
              fake = G(z)
              score = D(fake.detach())
              opt_d.zero_grad()
              score.mean().backward()
              opt_d.step()
              opt_g.zero_grad()
        +     score = D(fake)
              score.sum().backward()
              opt_g.step()
        """,
    ),
    "the fresh one is read": (
        "error",
        "safe",
        "score.sum()",
        """
          for x in batches:
              fake = G(z)
              score = D(fake.detach())
              opt_d.zero_grad()
              score.mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              fresh = D(fake)
        -     score.sum().backward()
        +     fresh.sum().backward()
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
