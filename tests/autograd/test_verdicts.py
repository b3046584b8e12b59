"""gradfix predicts an error exactly where PyTorch raises it."""

import pytest

import gradfix

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FREED = "backward through the graph a second time"
STALE = "modified by an inplace operation"
NO_GRAD = "does not require grad"

SETUP = """\
import torch
from torch import nn
from torch.autograd import Variable, grad
from torch.nn import functional as F

x = torch.rand(4, 4)
w = torch.rand(4, 4, requires_grad=True)
G = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
D = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
opt = torch.optim.SGD(G.parameters(), lr=0.1)
"""


def twice(expression):
    return f"y = {expression}; y.sum().backward(); y.sum().backward()"


def between(statement):
    """Between a forward and its backward, with gradients in place."""
    return f"G(x).sum().backward(); loss = G(x).sum()\n{statement}\nloss.backward()"


def stepped(layer, argument="x", options=""):
    return (
        f"m = {layer}; o = torch.optim.SGD(m.parameters(), lr=0.1{options})\n"
        f"y = m({argument}); y.sum().backward(retain_graph=True); o.step(); y.mean().backward()"
    )


def through(expression):
    """Whether a second network's backward reaches a graph that is freed."""
    return f"y = G(x); y.sum().backward(); D({expression}).sum().backward()"


ROWS = [
    # Freeing.
    *((twice(e), None) for e in ("w + 1", "w - x", "w.view(16)", "w.t()", "w.clone()", "w[0]")),
    *((twice(e), None) for e in ("w[1:]", "torch.cat([w, x])", "w.cumsum(0)", "w.double()")),
    *((twice(e), FREED) for e in ("w * 2", "w / 2", "w ** 2", "w @ x", "w.abs()", "w.exp()")),
    *((twice(e), FREED) for e in ("w[x > 0.5]", "F.relu(w)", "F.mse_loss(w, x)", "G(x)")),
    ("y = G(x); y.sum().backward(); print((y * 2).sum())", None),
    ("y = G(x).sum(); y.backward(); opt.step(); y.backward()", FREED),
    ("y = G(x).sum(); y.backward(retain_graph=True); opt.step(); y.backward()", STALE),
    # Reach.
    ("y = G(x).sum(); y.backward(); (0 * y + G(x).sum()).backward()", FREED),
    ("y = G(x); y.sum().backward(); torch.cat([y, G(x)])[4:].sum().backward()", FREED),
    ("a, b = G(x), G(x); a.sum().backward(); b.sum().backward()", None),
    # Flags.
    ("y = G(x).sum(); y.backward(create_graph=True); y.backward()", None),
    ("y = G(x).sum(); y.backward(create_graph=True, retain_graph=False); y.backward()", FREED),
    ("y = G(x).sum(); y.backward(None, True); y.backward()", None),
    # `inputs=` and `grad`.
    ("y = G(x); D(y).sum().backward(inputs=list(D.parameters())); y.sum().backward()", None),
    ("y = G(x); grad(D(y).sum(), list(D.parameters())); y.sum().backward()", None),
    ("y = D(G(x)).sum(); grad(y, list(G.parameters())); y.backward()", FREED),
    ("y = G(x); grad(D(y).sum(), y); y.sum().backward()", None),
    ("y = G(x); D(y).sum().backward(inputs=[y]); y.sum().backward()", FREED),
    # Which weights are saved.
    (stepped("nn.Linear(4, 4)"), None),
    (stepped("nn.Linear(4, 4)", "w"), STALE),
    (stepped("nn.Embedding(4, 4)", "torch.arange(4)"), None),
    (stepped("nn.Conv1d(4, 4, 1)"), STALE),
    (stepped("nn.BatchNorm1d(4)"), STALE),
    (stepped("nn.LayerNorm(4)"), STALE),
    # Writes that count, writes that hide, and what is no write.
    (between("opt.step()"), STALE),
    (between("with torch.no_grad():\n    for p in G.parameters(): p.clamp_(-9, 9)"), STALE),
    (between("for p in G.parameters(): p.detach().add_(1)"), STALE),
    (between("G.load_state_dict(D.state_dict())"), STALE),
    ("loss = F.mse_loss(G(w), x); x.fill_(1); loss.backward()", STALE),
    (between("for p in G.parameters(): p.data.clamp_(-9, 9)"), None),
    (between("for p in G.parameters(): p.data = p.data * 2"), None),
    (stepped("nn.LayerNorm(4)", options=", fused=True"), None),
    (between("opt.zero_grad()"), None),
    (between("nn.utils.clip_grad_norm_(G.parameters(), 1)"), None),
    ("y = G(x).exp(); y += 1; y.sum().backward()", STALE),
    ("y = G(x) + 1; y += 1; y.sum().backward()", None),
    ("y = G(x).exp(); y.detach().add_(1); y.sum().backward()", STALE),
    # What a step touches.
    (between("opt.zero_grad(); opt.step()"), None),
    (between("opt.zero_grad(set_to_none=False); opt.step()"), STALE),
    (between("D.zero_grad(); opt.step()"), STALE),
    # Freezing.
    ("with torch.no_grad(): y = G(x)\ny.sum().backward(); opt.step()", NO_GRAD),
    ("G(x).detach().sum().backward(); opt.step()", NO_GRAD),
    ("D.requires_grad_(False); D(G(x)).sum().backward(); opt.step()", None),
    ("G.requires_grad_(False); " + "y = G(x); D(y).sum().backward(); D(y).sum().backward()", None),
    ("G.requires_grad = False; " + twice("G(x)"), FREED),
    ("G.eval(); " + twice("G(x)"), FREED),
    ("y = G(x).sum()\nwith torch.no_grad(): y.backward()\nopt.step()", None),
    # What cuts, and what does not.
    *((through(e), None) for e in ("y.detach()", "y.data", "Variable(y)", "nn.Parameter(y)")),
    *((through(e), None) for e in ("torch.tensor(y)", "torch.zeros_like(y)", "(y > 0).float()")),
    *((through(e), FREED) for e in ("y.clone()", "y.cpu()", "y.float()", "torch.as_tensor(y)")),
    *((through(e), FREED) for e in ("torch.Tensor(y)", "torch.FloatTensor(y)", "y.round()")),
    (through("y.requires_grad_()"), FREED),
    (through("x.copy_(y)"), FREED),
    ("y = G(x); y.sum().backward(); x.data.copy_(y); D(x).sum().backward()", None),
    (through("torch.distributions.Normal(y, 1).sample()"), None),
    (through("torch.distributions.Normal(y, 1).rsample()"), FREED),
    ("y = G(x); y.sum().backward(); x[0] = y[0]; D(x).sum().backward()", FREED),
    # Penalties.
    (
        "y = D(w).sum(); (g,) = grad(y, w, create_graph=True)\n"
        "y.backward(); g.square().sum().backward()",
        FREED,
    ),
    ("y = D(w).sum(); (g,) = grad(y, w, create_graph=True); (y + g.norm()).backward()", None),
    (
        "y = D[0](w).sum(); (g,) = grad(y, w, create_graph=True)\n"
        "y.backward(); g.norm().backward()",
        None,
    ),
    # Closures and late faults.
    (
        "y = G(x); o = torch.optim.LBFGS(G.parameters())\n"
        "def closure():\n    o.zero_grad(); loss = y.square().sum(); loss.backward(); return loss\n"
        "o.step(closure)",
        FREED,
    ),
    ("h = x\nfor i in range(6):\n    h = G(h)\n    if i % 3 == 2: h.sum().backward()", FREED),
    (
        "for i in range(3):\n    now = G(x).sum()\n"
        "    if i > 0: (before + now).backward()\n    before = now",
        FREED,
    ),
]


def kind(message):
    return next((words for words in (FREED, STALE, NO_GRAD) if words in message), message)


@pytest.mark.parametrize(("program", "error"), ROWS, ids=[program for program, _ in ROWS])
def test_gradfix_and_pytorch_agree(program, error):
    source = f"{SETUP}{program}\n"
    try:
        exec(source, {})
    except RuntimeError as raised:
        assert kind(str(raised)) == error
    else:
        assert error is None
    findings = gradfix.check_source(source).findings
    assert {kind(f.raises) for f in findings if f.raises} == ({error} if error else set())
