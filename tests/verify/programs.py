"""Small training programs, and fixes for them that are made by hand, right or wrong."""

import sys
from textwrap import dedent

from gradfix._results import FileChange, Finding, Fix, Place, Result
from gradfix._runtime.verification import verify

TRAIN = (sys.executable, "train.py")
FREED = "RuntimeError: Trying to backward through the graph a second time"

REGRESSION = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(6):
    x = torch.randn(5, 3)
    optimizer.zero_grad()
    loss = model.forward(x).square().mean()
    loss.backward()
    optimizer.step()
"""
CALL = ("model.forward(x)", "model(x)")

GAN = """\
import torch
from torch import nn

G = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 2))
D = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
opt_g = torch.optim.Adam(G.parameters())
opt_d = torch.optim.SGD(D.parameters(), lr=0.1)
for step in range(6):
    fake = G(torch.randn(5, 2))
    opt_d.zero_grad()
    loss_d = D(fake).mean() - D(torch.randn(5, 2)).mean()
    loss_d.backward()
    opt_d.step()
    opt_g.zero_grad()
    loss_g = -D(fake).mean()
    loss_g.backward()
    opt_g.step()
"""
DETACH = ("= D(fake)", "= D(fake.detach())")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


def result_of(folder, *edits, name="train.py", raises=None):
    """A result with one fix for each edit: a pair of old and new text."""
    location = folder / name
    before = after = location.read_bytes()
    findings = []
    for old, new in ((old.encode(), new.encode()) for old, new in edits):
        assert old in before
        line = before[: before.index(old)].count(b"\n") + 1
        alone = before.replace(old, new)
        change = FileChange(path=name, location=location, before=before, after=alone)
        findings.append(
            Finding(
                id=str(len(findings)),
                code="GF000",
                rule="by-hand",
                severity="error",
                message="",
                place=Place(path=name, line=line, column=1, end_line=line, end_column=2),
                raises=raises,
                fix=Fix(safety="safe", description="", diff="", effect="", changes=(change,)),
                included=True,
            )
        )
        after = after.replace(old, new)
    whole = FileChange(path=name, location=location, before=before, after=after)
    return Result(findings=tuple(findings), changes=(whole,))


def try_fix(folder, source, *edits, raises=None, **options):
    write(folder, {"train.py": source})
    return verify(result_of(folder, *edits, raises=raises), TRAIN, folder, **options)


def ruling(verdict):
    return verdict.ruling.doubt or verdict.outcome
