"""What each rule reports, and the exact text of its fix."""

import pytest
from rules.programs import SETUP, error_of, sides

import gradfix
from gradfix._rules.catalog import NAMES

# Each has the severity, the safety, a piece of the reported line, and the change.
REWRITES = {
    ("missing-detach", "a crash"): (
        "error",
        "safe",
        "D(fake).mean().backward()",
        """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     D(fake).mean().backward()
        +     D(fake.detach()).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
              opt_g.step()
        """,
    ),
    ("missing-detach", "waste"): (
        "warning",
        "safe",
        "D(G(z)).sum()",
        """
          for x in batches:
              opt_d.zero_grad()
        -     D(G(z)).sum().backward()
        +     D(G(z).detach()).sum().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).mean().backward()
              opt_g.step()
        """,
    ),
    ("missing-detach", "by keyword"): (
        "error",
        "safe",
        "input=fake",
        """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     D(input=fake).mean().backward()
        +     D(input=fake.detach()).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
              opt_g.step()
        """,
    ),
    ("forward-outside-loop", "moved with its noise"): (
        "error",
        "safe",
        "F.mse_loss",
        """
        - noise = torch.randn(8, 4)  # fresh
        - fake = G(noise)
          for x in batches:
        +     noise = torch.randn(8, 4)  # fresh
        +     fake = G(noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
              opt_g.step()
        """,
    ),
    ("forward-outside-loop", "fixed noise stays"): (
        "error",
        "safe",
        "F.mse_loss",
        """
          fixed_noise = torch.randn(8, 4)
        - fake = G(fixed_noise)
          for x in batches:
        +     fake = G(fixed_noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
              opt_g.step()
        """,
    ),
    ("forward-outside-loop", "copied if read before"): (
        "error",
        "safe",
        "F.mse_loss",
        """
          noise = torch.randn(8, 4)
          fake = G(noise)
          print(fake)
          for x in batches:
        +     noise = torch.randn(8, 4)
        +     fake = G(noise)
              opt_g.zero_grad()
              F.mse_loss(fake, x).backward()
              opt_g.step()
        """,
    ),
    ("stale-output", "computed again"): (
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
    ("stale-output", "the fresh one is read"): (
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
    ("needless-retain-graph", "by keyword"): (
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
    ("needless-retain-graph", "by position"): (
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
    ("needless-retain-graph", "only the last of two"): (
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
    ("direct-forward-call", "a module"): (
        "warning",
        "safe",
        ".forward",
        """
        - y = G.forward(z)
        + y = G(z)
        """,
    ),
    ("direct-forward-call", "a hook changes the numbers"): (
        "error",
        "unsafe",
        "G.forward",
        """
          G.register_forward_hook(lambda module, args, out: out * 2)
        - y = G.forward(z)
        + y = G(z)
        """,
    ),
    ("direct-forward-call", "only its use suggests a module"): (
        "warning",
        "unsafe",
        ".forward",
        """
          def pull(model, x):
        -     model.forward(x).sum().backward()
        +     model(x).sum().backward()
        """,
    ),
    ("early-step", "the later loss waits"): (
        "error",
        "safe",
        "g_loss.backward",
        """
          for x in batches:
              fake = G(z)
              d_loss = D(fake.detach()).mean()
        -     g_loss = D(fake).sum()
              opt_d.zero_grad()
              d_loss.backward()
              opt_d.step()
              opt_g.zero_grad()
        +     g_loss = D(fake).sum()
              g_loss.backward()
              opt_g.step()
        """,
    ),
    ("carried-state", "cut after the step"): (
        "error",
        "safe",
        "h = G(",
        """
          h = z
          for x in batches:
              h = G(h + x)
              opt_g.zero_grad()
              h.sum().backward()
              opt_g.step()
        +     h = h.detach()
        """,
    ),
    ("carried-state", "a bare detach"): (
        "error",
        "safe",
        "h = G(",
        """
          h = z
          for x in batches:
              h = G(h + x)
              opt_g.zero_grad()
              h.sum().backward()
              opt_g.step()
        -     h.detach()
        +     h = h.detach()
        """,
    ),
    ("shared-graph", "two tasks"): (
        "error",
        "safe",
        "y.sum()",
        """
          for x in batches:
              opt_g.zero_grad()
              y = G(x)
        -     y.sum().backward()
        +     y.sum().backward(retain_graph=True)
              y.norm().backward()
              opt_g.step()
        """,
    ),
    ("shared-graph", "a penalty"): (
        "error",
        "safe",
        "autograd.grad",
        """
          for x in batches:
              x = x.clone().requires_grad_()
              y = D(x).sum()
        -     (slope,) = torch.autograd.grad(y, x)
        +     (slope,) = torch.autograd.grad(y, x, create_graph=True)
              opt_d.zero_grad()
              (y + slope.norm()).backward()
              opt_d.step()
        """,
    ),
    ("inplace-on-saved", "an augmented assignment"): (
        "error",
        "safe",
        "y +=",
        """
          for x in batches:
              y = G(x).relu()
        -     y += x
        +     y = y + x
              opt_g.zero_grad()
              y.sum().backward()
              opt_g.step()
        """,
    ),
    ("inplace-on-saved", "an in-place layer"): (
        "error",
        "safe",
        "inplace=",
        """
          for x in batches:
        -     y = F.relu(G(x).exp(), inplace=True)
        +     y = F.relu(G(x).exp())
              opt_g.zero_grad()
              y.sum().backward()
              opt_g.step()
        """,
    ),
    ("uncalled-method", "it raises"): (
        "error",
        "safe",
        "loss.item",
        """
          total = 0
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     total += loss.item
        +     total += loss.item()
        """,
    ),
    ("uncalled-method", "it does nothing"): (
        "error",
        "unsafe",
        "opt_g.zero_grad",
        """
          for x in batches:
        -     opt_g.zero_grad
        +     opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
        """,
    ),
    ("gradient-leak", "never cleared"): (
        "error",
        "unsafe",
        "opt_g.step",
        """
          for x in batches:
        +     opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
        """,
    ),
    ("gradient-leak", "from the other loss"): (
        "error",
        "unsafe",
        "opt_d.step",
        """
          for x in batches:
              opt_g.zero_grad()
              D(G(z)).mean().backward()
              opt_g.step()
        +     opt_d.zero_grad()
              D(x).sum().backward()
              opt_d.step()
        """,
    ),
    ("cut-gradient", "the whole loss"): (
        "error",
        "safe",
        ".detach()",
        """
          for x in batches:
        -     loss = G(x).detach().sum()
        +     loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    ),
    ("cut-gradient", "one term"): (
        "error",
        "unsafe",
        ".item()",
        """
          for x in batches:
              y = G(x)
        -     loss = y.sum() + y.norm().item()
        +     loss = y.sum() + y.norm()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    ),
    ("graph-hoarding", "a total"): (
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
    ("graph-hoarding", "a list"): (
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
    ("inplace-on-leaf", "an average of weights"): (
        "error",
        "safe",
        "p.mul_",
        """
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
              for p, q in zip(D.parameters(), G.parameters()):
        -         p.mul_(0.9).add_(q, alpha=0.1)
        +         with torch.no_grad():
        +             p.mul_(0.9).add_(q, alpha=0.1)
        """,
    ),
    ("inplace-on-leaf", "a total that starts as a leaf"): (
        "error",
        "safe",
        "loss +=",
        """
          for x in batches:
              opt_g.zero_grad()
              loss = torch.zeros((), requires_grad=True)
        -     loss += G(x).sum()
        +     loss = loss + G(x).sum()
              loss.backward()
              opt_g.step()
        """,
    ),
    ("inplace-on-leaf", "a step of a forward pass"): (
        "error",
        "unsafe",
        "query +=",
        """
          for x in batches:
              opt_g.zero_grad()
              query = G[0].bias
        -     query += G[2].bias
        +     query = query + G[2].bias
              (query * x).sum().backward()
              opt_g.step()
        """,
    ),
    ("non-leaf-in-optimizer", "a network's output"): (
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
    ("undetached-export", "a list for NumPy"): (
        "error",
        "safe",
        "np.mean",
        """
          import numpy as np
          for x in batches:
              opt_g.zero_grad()
              parts = [G(x).sum(), G(z).sum()]
        -     print(np.mean(parts))
        +     print(np.mean([part.detach() for part in parts]))
              sum(parts).backward()
              opt_g.step()
        """,
    ),
    ("non-scalar-backward", "batches from a loader"): (
        "error",
        "safe",
        ".backward",
        """
          data = torch.utils.data.TensorDataset(z, z)
          for x, y in torch.utils.data.DataLoader(data, batch_size=4):
              opt_g.zero_grad()
              loss = (G(x) - y).pow(2).sum(dim=1)
        -     loss.backward()
        +     loss.mean().backward()
              opt_g.step()
        """,
    ),
    ("missing-graph", "a saliency map in an evaluation"): (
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
    ("missing-graph", "a weight that never asks"): (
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
    ("lost-update", "no backward"): (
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
    ("lost-update", "no step"): (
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
    ("untrained-weight", "a parameter that is moved"): (
        "error",
        "unsafe",
        "self.gain = ",
        """
          device = "cuda" if torch.cuda.is_available() else "cpu"
          class Scaled(nn.Module):
              def __init__(self):
                  super().__init__()
        -         self.gain = nn.Parameter(torch.ones(4)).to(device)
        +         self.gain = nn.Parameter(torch.ones(4).to(device))
                  self.layer = nn.Linear(4, 4).to(device)
              def forward(self, x):
                  return self.gain * self.layer(x.to(device))
          net = Scaled()
          tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
    ("untrained-weight", "a model that is made again"): (
        "error",
        "unsafe",
        "tuner = ",
        """
          net = nn.Linear(4, 4)
        - tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          net = nn.Linear(4, 2)
        + tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
    ("ineffective-freeze", "a misspelling"): (
        "error",
        "unsafe",
        "p.require",
        """
          for p in G[0].parameters():
        -     p.require_grad = False
        +     p.requires_grad = False
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
        """,
    ),
    ("misplaced-clip", "after the step"): (
        "error",
        "unsafe",
        "clip_grad",
        """
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
        -     opt_g.step()
              nn.utils.clip_grad_norm_(G.parameters(), 1.0)
        +     opt_g.step()
        """,
    ),
    ("missing-create-graph", "the whole loss"): (
        "error",
        "safe",
        "autograd.grad",
        """
          for x in batches:
              opt_g.zero_grad()
              x = x.clone().requires_grad_()
        -     (slope,) = torch.autograd.grad(G(x).sum(), x)
        +     (slope,) = torch.autograd.grad(G(x).sum(), x, create_graph=True)
              slope.pow(2).sum().backward()
              opt_g.step()
        """,
    ),
    ("missing-no-grad", "a function"): (
        "warning",
        "safe",
        "for held",
        """
        + @torch.no_grad()
          def evaluate():
              G.eval()
              total = 0
              for held_out in batches:
                  total += G(held_out).sum().item()
              return total
          for x in batches:
              opt_g.zero_grad()
              G(x).sum().backward()
              opt_g.step()
          print(evaluate())
        """,
    ),
    ("removed-api", "an index after data and cpu"): (
        "error",
        "safe",
        "print(",
        """
          for x in batches:
              opt_g.zero_grad()
              loss = F.mse_loss(G(x), z) * 2
              loss.backward()
              opt_g.step()
        -     print(loss.data.cpu()[0])
        +     print(loss.item())
        """,
    ),
    ("non-leaf-in-optimizer", "replaced by its own update"): (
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
    ("non-leaf-in-optimizer", "scaled, and updated by hand"): (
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
    ("lost-update", "into the variable of a loop"): (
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
    ("missing-graph", "the gradient of a plain input"): (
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
    ("missing-graph", "the gradient of an activation"): (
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
    ("missing-graph", "asked after the forward pass"): (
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
    ("inplace-on-leaf", "a buffer for results"): (
        "error",
        "safe",
        "rows[i]",
        """
          for x in batches:
              opt_g.zero_grad()
        -     rows = torch.zeros(8, 4, requires_grad=True)
        +     rows = torch.zeros(8, 4)
              for i in range(8):
                  rows[i] = G(x[i])
              rows.sum().backward()
              opt_g.step()
        """,
    ),
    ("untrained-weight", "a layer replaced by its index"): (
        "error",
        "unsafe",
        "net[1] = ",
        """
          net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        - tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          net[1] = nn.Linear(4, 2)
        + tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
    ("carried-state", "a field behind a wrapper"): (
        "error",
        "safe",
        "self.mean = out",
        """
          class Net(nn.Module):
              def __init__(self):
                  super().__init__()
                  self.layer, self.mean = nn.Linear(4, 4), torch.zeros(4)
              def forward(self, x):
                  out = self.layer(x + self.mean)
        -         self.mean = out.mean(0)
        +         self.mean = out.mean(0).detach()
                  return out
          net = nn.DataParallel(Net())
          tuner = torch.optim.SGD(net.parameters(), lr=0.1)
          for x in batches:
              tuner.zero_grad()
              net(x).sum().backward()
              tuner.step()
        """,
    ),
}


def test_every_rule_has_a_rewrite():
    assert {rule for rule, _ in REWRITES} == set(NAMES.values())


@pytest.mark.parametrize(("rule", "name"), REWRITES)
def test_rewrite(rule, name):
    severity, safety, piece, diff = REWRITES[rule, name]
    before, after = (SETUP + side for side in sides(diff))
    (line,) = (number for number, text in enumerate(before.splitlines(), 1) if piece in text)
    assert gradfix.fix_source(before, unsafe_fixes=True) == after
    (finding,) = gradfix.check_source(before).findings
    assert (finding.rule, finding.severity, finding.fix.safety) == (rule, severity, safety)
    assert (finding.line, finding.included) == (line, safety == "safe")
    assert (finding.raises is None) == (error_of(before) is None)
    assert error_of(after) is None
    assert gradfix.check_source(after).findings == ()


def test_async_is_renamed_though_it_does_not_parse():
    before = SETUP + "def load(x):\n    return x.cuda(async=True)  # not .cuda(async=False)\n"
    assert gradfix.fix_source(before) == before.replace("async=True", "non_blocking=True")
