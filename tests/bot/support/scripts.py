"""Small training scripts with known findings."""

CLEAN = """\
import torch
from torch import nn

model = nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(3):
    optimizer.zero_grad()
    loss = model(torch.randn(4, 2)).mean()
    loss.backward()
    optimizer.step()
"""
# One safe fix, which gives CLEAN.
FAULTY = CLEAN.replace("backward()", "backward(retain_graph=True)")

# One unsafe fix: the script runs, and the hook will change its numbers.
RISKY = CLEAN.replace("model(torch", "model.forward(torch").replace(
    "optimizer =", "model.register_forward_hook(lambda module, args, out: out * 2)\noptimizer ="
)
