"""Generated programs with known faults. Each GAN loop lacks one `.detach()`."""

import json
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


def _training(setup: list[str], body: list[str]) -> str:
    loop = textwrap.indent("\n".join(body), "    ")
    return "\n".join([_IMPORTS, *setup, "for x in torch.randn(10, 32, 8):", loop, ""])


def losses_on_one_graph(count: int) -> str:
    """Every pass but the last lacks `retain_graph=True`."""
    setup = [
        "net = nn.Sequential(nn.Linear(8, 8), nn.Tanh())",
        "optimizer = torch.optim.Adam(net.parameters())",
    ]
    passes = [f"(out - {n}).pow(2).mean().backward()" for n in range(count)]
    return _training(setup, ["optimizer.zero_grad()", "out = net(x)", *passes, "optimizer.step()"])


def heads_on_one_trunk(count: int) -> str:
    """Each head goes backward through the trunk, which the first has freed."""
    setup = [
        "trunk = nn.Sequential(nn.Linear(8, 8), nn.Tanh())",
        "optimizer = torch.optim.Adam(trunk.parameters())",
    ]
    body = ["optimizer.zero_grad()", "features = trunk(x)"]
    for n in range(count):
        setup += [f"head{n} = nn.Linear(8, 1)", f"opt{n} = torch.optim.Adam(head{n}.parameters())"]
        body += [f"opt{n}.zero_grad()", f"head{n}(features).mean().backward()", f"opt{n}.step()"]
    return _training(setup, [*body, "optimizer.step()"])


def probes_on_one_trunk(count: int) -> str:
    """The trunk has its own loss and step. Each head then lacks a `.detach()`."""
    setup = [
        "trunk = nn.Sequential(nn.Linear(8, 8), nn.Tanh())",
        "optimizer = torch.optim.Adam(trunk.parameters())",
    ]
    body = ["optimizer.zero_grad()", "features = trunk(x)", "features.mean().backward()"]
    body.append("optimizer.step()")
    for n in range(count):
        setup += [f"head{n} = nn.Linear(8, 1)", f"opt{n} = torch.optim.Adam(head{n}.parameters())"]
        body += [f"opt{n}.zero_grad()", f"head{n}(features).mean().backward()", f"opt{n}.step()"]
    return _training(setup, body)


def flags(count: int) -> str:
    """Each adds a term to the critic's loss. The program crashes whatever they are."""
    options = "".join(
        f'parser.add_argument("--term{n}", action="store_true")\n' for n in range(count)
    )
    terms = "".join(
        f"        if args.term{n}:\n"
        f"            loss_d = loss_d + critic0(real).sub({n}).pow(2).mean()\n"
        for n in range(count)
    )
    backward = "        loss_d.backward()\n"
    parser = f"import argparse\nparser = argparse.ArgumentParser()\n{options}"
    loop = _loop(0).replace(backward, terms + backward)
    return f"{_IMPORTS}{parser}args = parser.parse_args()\n{loop}"


def forward_calls(count: int) -> str:
    setup = ["net = nn.Linear(8, 8)", "optimizer = torch.optim.Adam(net.parameters())"]
    update = ["optimizer.zero_grad()", "x.mean().backward()", "optimizer.step()"]
    return _training(setup, [*["x = net.forward(x)"] * count, *update])


def notebook(loops: int, megabytes: int = 0) -> str:
    """A cell for each loop. Its size comes from a picture in the first cell's output."""
    cell = {"cell_type": "code", "execution_count": None, "metadata": {}, "outputs": []}
    sources = [_IMPORTS, *map(_loop, range(loops))]
    cells = [{**cell, "source": source.splitlines(keepends=True)} for source in sources]
    picture = {"image/png": "AAAA" * (250_000 * megabytes)}
    cells[0]["outputs"] = [{"output_type": "display_data", "metadata": {}, "data": picture}]
    whole = {"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}
    return json.dumps(whole, indent=1)


def write_project(folder: Path, sources: list[str], suffix: str = ".py") -> Path:
    folder.mkdir()
    (folder / "pyproject.toml").touch()  # so that no caller is sought outside
    for n, source in enumerate(sources):
        (folder / f"train{n}{suffix}").write_text(source)
    return folder


def repairs(patch: bytes, repair: bytes = b".detach()") -> int:
    return sum(line.startswith(b"+") and repair in line for line in patch.splitlines())
