"""Parts of programs. What goes through `eval` is out of the interpreter's sight, even in a run."""

from textwrap import dedent

NETWORKS = """\
import torch
from torch import nn

G = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
D = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
opt_g = torch.optim.SGD(G.parameters(), lr=0.1)
opt_d = torch.optim.SGD(D.parameters(), lr=0.1)
z = torch.randn(8, 4)
"""

GAN = (
    NETWORKS
    + """\
for _ in range(3):
    fake = G(z)
    opt_d.zero_grad()
    D(fake).mean().backward()
    opt_d.step()
    opt_g.zero_grad()
    D(fake).sum().backward()
    opt_g.step()
"""
)


def out_of_sight(body, trips=12):
    """The body runs with networks and optimizers that no reading can tie to anything."""
    lines = "".join(f"    {line}\n" for line in dedent(body).strip("\n").split("\n"))
    names = "G, D, opt_g, opt_d, z, kept"
    return f"""\
exec({NETWORKS + "kept = []"!r})
def update({names}):
{lines}
exec("for _ in range({trips}): update({names})")
"""
