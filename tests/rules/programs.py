"""Small programs for the rules, written as the explanations write them: with `-` and `+` lines."""

import warnings
from textwrap import dedent

import torch

SETUP = """\
import torch
from torch import nn
from torch.nn import functional as F

G = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
D = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
opt_g = torch.optim.SGD(G.parameters(), lr=0.1)
opt_d = torch.optim.SGD(D.parameters(), lr=0.1)
batches = torch.randn(4, 8, 4)
z = torch.randn(8, 4)
"""


def program(text):
    return SETUP + dedent(text).lstrip("\n")


def sides(diff):
    """The text before and after. Each line starts with two columns for its sign."""
    lines = dedent(diff).strip("\n").splitlines()
    return tuple(
        "".join(f"{line[2:]}\n" for line in lines if not line.startswith(other)) for other in "+-"
    )


def error_of(source):
    """What PyTorch raises, if anything."""
    torch.manual_seed(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            exec(source, {"__name__": "__main__"})
    except (RuntimeError, TypeError, AttributeError, ValueError, IndexError) as error:
        return str(error)
    return None
