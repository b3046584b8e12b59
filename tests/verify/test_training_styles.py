"""The ways in which programs make their updates."""

import pytest
from verify.programs import CALL, DETACH, GAN, REGRESSION, ruling, try_fix

pytestmark = pytest.mark.usefixtures("warm")

DOUBLE = (CALL[0], "(2 * model(x))")
MODEL, _, _ = REGRESSION.partition("optimizer =")
LOSS = "model.forward(x).square().mean()"

STYLES = {
    "in place": f"""
for step in range(1000):
    x = torch.randn(5, 3)
    {LOSS}.backward()
    for p in model.parameters():
        p.data -= 0.1 * p.grad
    model.zero_grad()
""",
    "autograd.grad": f"""
for step in range(1000):
    x = torch.randn(5, 3)
    gradients = torch.autograd.grad(outputs={LOSS}, inputs=model.parameters())
    with torch.no_grad():
        for p, g in zip(model.parameters(), gradients):
            p -= 0.1 * g
""",
    "new leaves": f"""
x = torch.randn(5, 3, requires_grad=True)
for step in range(1000):
    {LOSS}.backward()
    x = (x - x.grad).detach().requires_grad_()
""",
    "an optimizer that only clears": f"""
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(1000):
    x = torch.randn(5, 3)
    optimizer.zero_grad()
    {LOSS}.backward()
    model[0].bias.data -= model[0].bias.grad
""",
    "closure": f"""
optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3)
def closure():
    optimizer.zero_grad()
    loss = {LOSS}
    loss.backward()
    return loss
for step in range(1000):
    x = torch.randn(5, 3)
    optimizer.step(closure=closure)
""",
    "accumulation, a subclass and a scheduler": f"""
class Own(torch.optim.SGD):
    def step(self):
        super().step()
torch.optim.SGD(model.parameters(), lr=0.1)
optimizer = Own(model.parameters(), lr=0.1)
scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1)
for step in range(1, 1000):
    x = torch.randn(5, 3)
    {LOSS}.backward()
    if step % 7 == 0:
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        assert scheduler.last_epoch == step // 7
""",
    "checkpoint": """
from torch.utils.checkpoint import checkpoint
for step in range(1000):
    x = torch.randn(5, 3, requires_grad=True)
    checkpoint(lambda x: model.forward(x), x, use_reentrant=True).square().mean().backward()
    model[0].bias.data -= model[0].bias.grad
""",
    "sparse, complex and half": f"""
table = nn.Embedding(9, 3, sparse=True)
phase = nn.Parameter(torch.ones(3, dtype=torch.cfloat))
gain = nn.Parameter(torch.ones((), dtype=torch.bfloat16))
optimizer = torch.optim.SGD([table.weight, phase, gain], lr=0.1)
for step in range(1000):
    x = table(torch.tensor([1, 1, 4])) * phase.abs() * gain
    optimizer.zero_grad()
    {LOSS}.backward()
    optimizer.step()
""",
    "compiled as one graph": f"""
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
@torch.compile(backend="aot_eager", fullgraph=True)
def objective(x):
    return {LOSS}
for step in range(1000):
    optimizer.zero_grad()
    objective(torch.randn(5, 3)).backward()
    optimizer.step()
""",
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(("edit", "expected"), [(CALL, "identical"), (DOUBLE, "changed")])
def test_style(tmp_path, style, edit, expected):
    verdict = try_fix(tmp_path, MODEL + STYLES[style], edit, steps=4)
    assert ruling(verdict) == expected, verdict.ruling.summary
    assert (verdict.fixed.ending, verdict.fixed.length) == ("steps", 4)


def test_gradients_that_a_hand_written_loop_throws_away_do_not_count(tmp_path):
    source = GAN.replace("loss_d.backward()", "loss_d.backward(retain_graph=True)")
    for name in "gd":
        network = name.upper()
        update = f"[p.data.sub_(0.1 * p.grad) for p in {network}.parameters()]"
        source = source.replace(f"opt_{name}.step()", update)
        source = source.replace(f"opt_{name}.zero_grad()", f"{network}.zero_grad()")
    verdict = try_fix(tmp_path, source, DETACH)
    assert verdict.ruling.summary == "The gradients agree bit for bit over 12 backward calls."


def test_an_update_by_hand_beside_an_optimizer_is_compared(tmp_path):
    source = "import torch\nw = torch.ones(2, requires_grad=True)\n" + REGRESSION
    source += "    (3 * w * w).sum().backward()\n    w.data -= 0.1 * w.grad\n"
    assert try_fix(tmp_path, source, CALL, steps=4).outcome == "identical"
    verdict = try_fix(tmp_path, source, ("3 * w", "4 * w"))
    assert verdict.outcome == "changed"
    assert "hand-written update 1" in verdict.ruling.summary


def test_a_change_in_the_last_element_of_a_large_gradient_is_seen(tmp_path):
    source = """
        import torch
        w = torch.zeros(3_000_001, requires_grad=True)
        x = torch.ones(3_000_001)
        x[-1] = 1
        w.dot(x).backward()
    """
    assert try_fix(tmp_path, source, ("x[-1] = 1", "x[-1] = -1")).outcome == "changed"
