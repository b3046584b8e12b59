"""The networks, optimizers and helpers of one program.

Every batch and every activation is 4 by 3, so any tensor can stand in for any other.
"""

from generated.choices import Choices
from generated.operators import layers

LAYERS = (
    "nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))",
    "nn.Sequential(nn.Linear(3, 5), nn.ReLU(), nn.Linear(5, 3))",
    "nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(0.2, inplace=True), nn.Linear(3, 3), nn.Tanh())",
    "nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Sigmoid())",
    "nn.Linear(3, 3)",
)
FORWARDS = (
    "return self.second(torch.tanh(self.first(inputs)))",
    "inner = F.relu(self.first(inputs)); return torch.sigmoid(self.second(inner))",
    "inner = self.second(torch.tanh(self.first(inputs))); return inner + inputs",
    "inner = self.second(F.gelu(self.first(inputs))); inner += inputs; return inner",
)
MODULE = """
class {name}(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(3, 3)
        self.second = nn.Linear(3, 3)

    def forward(self, inputs):
        {forward}
"""
UPDATE = """
def update(optimizer, objective):
    optimizer.zero_grad()
    objective.backward()
    optimizer.step()
"""
SET_TRAINABLE = """
def set_trainable(network, flag):
    for weight in network.parameters():
        weight.requires_grad = flag
"""
WRAPPERS = (
    *["nn.parallel.DistributedDataParallel({})"] * 2,
    "nn.parallel.DistributedDataParallel({}, find_unused_parameters=True)",
    "torch.compile({}, backend='eager')",
)
OPTIMIZERS = ("SGD({}, lr=0.05)", "SGD({}, lr=0.05, momentum=0.9)", "Adam({}, lr=0.01)") * 4
OPTIMIZERS += ("Adam({}, lr=0.01, fused=True)",)
LOSSES = (
    "F.mse_loss({0}, {1})",
    "criterion({0}, {1})",
    "(({0} - {1}) ** 2).mean()",
    "({0} - {1}).abs().mean()",
)


class Cast:
    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.definitions: list[str] = []
        self.setup: list[str] = []
        self.networks: list[str] = []
        self.optimizers: list[str] = []

    def define(self, definition: str) -> None:
        if definition not in self.definitions:
            self.definitions.append(definition)

    def prepare(self, statement: str) -> None:
        if statement not in self.setup:
            self.setup.append(statement)

    def network(self, name: str, built: str | None = None) -> None:
        if built is None and self.choices.chance(40):
            kind = f"{name.capitalize()}Net"
            self.define(MODULE.format(name=kind, forward=self.choices.among(FORWARDS)))
            built = f"{kind}()"
        elif built is None and self.choices.chance(35):
            parts = ["nn.Linear(3, 3)", self.choices.among(layers())]
            parts.insert(self.choices.below(3), self.choices.pick("nn.Tanh()", parts[0]))
            built = f"nn.Sequential({', '.join(parts)})"
        built = built or self.choices.among(LAYERS)
        if self.choices.chance(6):
            built = self.choices.among(WRAPPERS).format(built)
        self.prepare(f"{name} = {built}")
        self.networks.append(name)

    def optimizer(self, name: str, *networks: str) -> None:
        parts = [f"{network}.parameters()" for network in networks]
        weights = parts[0]
        if len(parts) == 1 and self.choices.chance(6):
            kind = self.choices.pick("'bias' in n", "n.endswith('weight')")
            weights = f"[p for n, p in {networks[0]}.named_parameters() if {kind}]"
        if len(parts) > 1:
            weights = self.choices.pick(
                " + ".join(f"list({part})" for part in parts),
                f"itertools.chain({', '.join(parts)})",
                "[" + ", ".join(f"{{'params': {part}}}" for part in parts) + "]",
            )
        self.prepare(f"{name} = torch.optim.{self.choices.among(OPTIMIZERS).format(weights)}")
        self.optimizers.append(name)

    def loss(self, output: str, target: str) -> str:
        form = self.choices.among(LOSSES)
        if "criterion" in form:
            self.prepare("criterion = nn.MSELoss()")
        return form.format(output, target)

    def update(self, optimizer: str, loss: str, *forward: str) -> list[str]:
        """A correct update, in one of the usual orders."""
        clear, step = f"{optimizer}.zero_grad()", f"{optimizer}.step()"
        if self.choices.chance(15):
            self.define(UPDATE)
            return [*forward, f"update({optimizer}, {loss})"]
        if self.choices.chance(50):
            return [clear, *forward, f"{loss}.backward()", step]
        return [*forward, clear, f"{loss}.backward()", step]

    def constant(self, name: str, value: str) -> list[str]:
        """Compute a value without a graph."""
        return self.choices.pick(
            [f"{name} = {value}.detach()"], block("with torch.no_grad():", [f"{name} = {value}"])
        )

    def trainable(self, network: str, flag: bool) -> list[str]:
        if self.choices.chance(35):
            self.define(SET_TRAINABLE)
            return [f"set_trainable({network}, {flag})"]
        return self.choices.pick(
            [f"{network}.requires_grad_({flag})"],
            block(f"for p in {network}.parameters():", [f"p.requires_grad = {flag}"]),
        )


def block(header: str, lines: list[str]) -> list[str]:
    return [header, *(f"    {line}" for line in lines)]
