"""Generated programs. Each training loop lacks one `.detach()`, and has no other fault."""

import textwrap
from pathlib import Path

SCRIPT_LINES = 300

_IMPORTS = "import torch\nfrom torch import nn\n"

_BLOCK = """

class Block{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.inner = nn.Linear(width, {n} + width)
        self.outer = nn.Linear({n} + width, width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x):
        hidden = torch.relu(self.inner(x))
        if self.training:
            hidden = nn.functional.dropout(hidden, 0.1)
        return self.norm(x + self.outer(hidden))
"""

_LOOP = """\
generator{n} = nn.Sequential(
    nn.Linear(8, 16),{generator_blocks}
    nn.Linear(16, 2),
)
critic{n} = nn.Sequential(
    nn.Linear(2, 16),{critic_blocks}
    nn.Linear(16, 1),
)
optimizer_g{n} = torch.optim.Adam(generator{n}.parameters())
optimizer_d{n} = torch.optim.Adam(critic{n}.parameters())
criterion = nn.BCEWithLogitsLoss()
ones, zeros = torch.ones(32, 1), torch.zeros(32, 1)
for epoch in range(2):
    for step, real in enumerate(torch.randn(10, 32, 2)):
        fake = generator{n}(torch.randn(32, 8))

        optimizer_d{n}.zero_grad()
        loss_d = criterion(critic{n}(real), ones) + criterion(critic{n}(fake), zeros)
        loss_d.backward()
        optimizer_d{n}.step()

        optimizer_g{n}.zero_grad()
        loss_g = criterion(critic{n}(fake), ones)
        loss_g.backward()
        optimizer_g{n}.step()

        if step % 5 == 0:
            print({n}, epoch, loss_d.item(), loss_g.item())
"""


def _loop(n: int, blocks: range = range(0)) -> str:
    layers = [f"\n    Block{block}(16)," for block in blocks]
    generator, critic = "".join(layers[::2]), "".join(layers[1::2])
    return _LOOP.format(n=n, generator_blocks=generator, critic_blocks=critic)


def script(n: int = 0) -> str:
    """At least 300 lines, all of which the training loop runs."""
    count, text = 0, ""
    while text.count("\n") < SCRIPT_LINES:
        count += 1
        classes = "".join(_BLOCK.format(n=block) for block in range(count))
        text = f"{_IMPORTS}{classes}\n\n{_loop(n, range(count))}"
    return text


def top_level_loops(count: int) -> str:
    return "\n".join([_IMPORTS, *map(_loop, range(count))])


def loops_in_functions(count: int) -> str:
    functions = [f"def train{n}():\n{textwrap.indent(_loop(n), '    ')}" for n in range(count)]
    return "\n\n".join([_IMPORTS, *functions, "".join(f"train{n}()\n" for n in range(count))])


def write_project(folder: Path, sources: list[str]) -> Path:
    folder.mkdir()
    (folder / "pyproject.toml").touch()  # so that no caller is sought outside
    for n, source in enumerate(sources):
        (folder / f"train{n}.py").write_text(source)
    return folder


def repairs(patch: bytes) -> int:
    return sum(line.startswith(b"+") and b".detach()" in line for line in patch.splitlines())
