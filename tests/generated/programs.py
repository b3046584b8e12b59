"""The Hypothesis strategy for training programs, and seeded samples of it."""

import ast
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import hypothesis
from generated.cast import Cast, block
from generated.choices import Choices
from generated.layouts import LAYOUTS, arrange, extract_helper
from generated.mutations import BATCH, Mutator
from generated.recipes import RECIPES
from generated.trees import names, parse, positions
from hypothesis import strategies as st

IMPORTS = (
    "import itertools",
    "import torch",
    "import torch.nn.functional as F",
    "from torch import nn",
    "from torch.utils.checkpoint import checkpoint",
)
# All data is drawn before the loop, so that moving a statement shifts no random draw.
DATA = "loader = [(torch.randn(4, 3), torch.randn(4, 3), torch.randn(4, 3)) for i in range(6)]"
# In longer runs Hypothesis spends most examples on near copies of earlier ones.
_EXAMPLES_A_RUN = 10


@dataclass(frozen=True)
class Program:
    script: str
    layout: str
    other_layout: str  # the one that it is compared with

    @cached_property
    def source(self) -> str:
        return arrange(self.script, self.layout)


@st.composite
def programs(draw: st.DrawFn) -> Program:
    choices = Choices(draw)
    layout = choices.among(("script", *LAYOUTS))
    other_layout = choices.among(LAYOUTS[1:]) if layout == "script" else "script"
    cast = Cast(choices)
    trip = parse(*choices.among(RECIPES)(cast))
    mutator = Mutator(cast, trip)
    for _ in range(choices.pick(0, 1, 1, 2, 2, 2, 3, 3, 4, 5)):
        mutator.mutate()
    if choices.chance(25):
        known = {*names([*parse(*cast.setup), *trip], ast.Store), *BATCH, "step"}
        within, start = choices.among(list(positions(trip)))
        if helper := extract_helper(within, start, start + 1 + choices.below(4), known):
            cast.define(helper)
    body = ast.unparse(ast.Module(trip, [])).splitlines()
    loop = choices.pick(
        block("for step, (x, y, z) in enumerate(loader):", body),
        block("for step in range(6):", ["x, y, z = loader[step]", *body]),
    )
    if choices.chance(20):
        loop = block("for epoch in range(2):", loop)
    script = "\n".join([*IMPORTS, *cast.definitions, DATA, *cast.setup, *loop])
    return Program(ast.unparse(ast.parse(script)) + "\n", layout, other_layout)


def sample(seed: int, count: int) -> Iterator[Program]:
    """Distinct programs. A smaller sample is the start of a larger one."""
    seen: set[str] = set()
    for run in itertools.count():
        for program in _examples(f"{seed}/{run}"):
            if len(seen) == count:
                return
            if program.source not in seen:
                seen.add(program.source)
                yield program


def _examples(seed: str) -> list[Program]:
    drawn = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=_EXAMPLES_A_RUN,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs())
    def collect(program: Program) -> None:
        drawn.append(program)

    collect()
    return drawn
