"""A recomputed value must be the same function of the weights as the one that it replaces."""

import pytest
from rules.programs import error_of, program

import gradfix

LOOP = """
    for x in batches:
        fake = G(z)
        {score}
        opt_d.zero_grad()
        (score - D(x).mean()).backward(retain_graph=True)
        opt_d.step()
        opt_g.zero_grad()
        (-score).backward()
        opt_g.step()
    """
SCORES = {
    "a loop": (
        "score = 0",
        "for shift in range(4):",
        "    score = score + D(fake + shift).mean()",
    ),
    "a branch": (
        "score = D(fake).mean()",
        "if x.sum() > 0:",
        "    score = score + D(fake.flip(1)).mean()",
    ),
}


@pytest.mark.parametrize("name", SCORES)
def test_a_statement_never_leaves_the_block_that_repeats_or_guards_it(name):
    before = program(LOOP.format(score="\n        ".join(SCORES[name])))
    after = gradfix.check_source(before).changes[0].after.decode()
    assert error_of(before) is not None
    assert error_of(after) is None
    assert after.count("score = score +") == after.count(SCORES[name][1])


def test_a_penalty_that_constructors_add_up_gets_advice_and_no_second_pass_over_a_generator():
    source = program("""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.layer, self.penalty = nn.Linear(4, 4), torch.zeros(1)
                self.add_penalty(self.layer.parameters())

            def add_penalty(self, weights):
                for weight in weights:
                    self.penalty = self.penalty + torch.norm(weight)

        net = Net()
        opt = torch.optim.SGD(net.parameters(), lr=0.1)
        for x in batches:
            opt.zero_grad()
            (net.layer(x).sum() + net.penalty).backward()
            opt.step()
        """)
    (finding,) = gradfix.check_source(source).findings
    assert error_of(source) is not None
    assert finding.fix is None
    assert finding.advice.startswith("Let the constructor keep the weights")
