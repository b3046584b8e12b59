"""One root cause gets the edit that a maintainer would make."""

import pytest
import torch
from rules.programs import SETUP, error_of, sides
from torch.testing import assert_close

import gradfix

REPAIRS = {
    "one detach for two uses in a loss": """
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              (D(fake).mean() + D(fake * 2).mean() - D(x).mean()).backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).sum().backward()
              opt_g.step()
        """,
    "one detach for two backward passes": """
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              D(fake).mean().backward()
              D(fake.flip(0)).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).sum().backward()
              opt_g.step()
        """,
    "one detach for two discriminators": """
          E = nn.Linear(4, 4)
          opt_e = torch.optim.SGD(E.parameters(), lr=0.1)
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              D(fake).mean().backward()
              opt_d.step()
              opt_e.zero_grad()
              E(fake).mean().backward()
              opt_e.step()
              opt_g.zero_grad()
              fake = G(z)
              (D(fake) + E(fake)).sum().backward()
              opt_g.step()
        """,
    "one detach for the target of twin critics": """
          import copy
          Q = nn.Linear(4, 4)
          opt_q = torch.optim.SGD(Q.parameters(), lr=0.1)
          for x in batches:
        -     target = x + 0.9 * G(x)
        +     target = (x + 0.9 * G(x)).detach()
              loss1 = F.mse_loss(D(x), target)
              loss2 = F.mse_loss(Q(x), target)
              opt_d.zero_grad()
              loss1.backward()
              opt_d.step()
              opt_q.zero_grad()
              loss2.backward()
              opt_q.step()
              opt_g.zero_grad()
              D(G(x)).sum().backward()
              opt_g.step()
        """,
    "no detach at a source that another loss needs": """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     (D(fake).mean() + D(fake * 2).mean() - D(x).mean()).backward()
        +     (D(fake.detach()).mean() + D((fake * 2).detach()).mean() - D(x).mean()).backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
              opt_g.step()
        """,
    "only a penalty's input asks for gradients": """
          def penalty(real, fake):
              a = torch.rand(8, 1)
        -     mixed = a * real + (1 - a) * fake
        +     mixed = (a * real + (1 - a) * fake).requires_grad_()
              (g,) = torch.autograd.grad(D(mixed).sum(), mixed, create_graph=True)
              return (g.norm(dim=1) - 1).pow(2).mean()
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              (D(fake).mean() - D(x).mean() + penalty(x, fake)).backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).sum().backward()
              opt_g.step()
        """,
    "a penalty's input from a function of torch": """
          for x in batches:
              fake = G(z)
              opt_d.zero_grad()
        -     mixed = torch.lerp(x, fake, torch.rand(8, 1))
        +     mixed = torch.lerp(x, fake.detach(), torch.rand(8, 1)).requires_grad_()
              (g,) = torch.autograd.grad(D(mixed).sum(), mixed, create_graph=True)
        -     (D(fake).mean() - D(x).mean() + g.pow(2).mean()).backward()
        +     (D(fake.detach()).mean() - D(x).mean() + g.pow(2).mean()).backward()
              opt_d.step()
              opt_g.zero_grad()
              D(fake).sum().backward()
              opt_g.step()
        """,
    "a penalty's input that asks already": """
          def penalty(real, fake):
              a = torch.rand(8, 1)
              mixed = (a * real + (1 - a) * fake).requires_grad_(True)
              (g,) = torch.autograd.grad(D(mixed).sum(), mixed, create_graph=True)
              return (g.norm(dim=1) - 1).pow(2).mean()
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              (D(fake).mean() - D(x).mean() + penalty(x, fake)).backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).sum().backward()
              opt_g.step()
        """,
    "a penalty with a backward pass of its own": """
          for x in batches:
        -     fake = G(z)
        +     fake = G(z).detach()
              opt_d.zero_grad()
              (D(fake).mean() - D(x).mean()).backward()
        -     mixed = 0.3 * x + 0.7 * fake
        +     mixed = (0.3 * x + 0.7 * fake).requires_grad_()
              (g,) = torch.autograd.grad(D(mixed).sum(), mixed, create_graph=True)
              g.pow(2).mean().backward()
              opt_d.step()
              opt_g.zero_grad()
              D(G(z)).sum().backward()
              opt_g.step()
        """,
    "the graph is kept on one branch": """
          import sys
          aux = len(sys.argv) < 9
          for x in batches:
              h = G(x)
              opt_g.zero_grad()
              if aux:
        -         h.sum().backward()
        +         h.sum().backward(retain_graph=True)
              else:
                  h.mean().backward()
              if aux:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "the graph is kept under a flag": """
          import sys
          aux = len(sys.argv) < 9
          for x in batches:
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=bool(aux))
              if aux:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "the graph is kept on some trips": """
          for i, x in enumerate(batches):
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=i % 2 == 0)
              if i % 2 == 0:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "the graph is kept in one call of a helper": """
          def back(loss, retain_graph=False):
              loss.backward(retain_graph=retain_graph)
          for x in batches:
              h = G(x)
              opt_g.zero_grad()
        -     back(h.sum())
        +     back(h.sum(), retain_graph=True)
              back(h.pow(2).sum())
              opt_g.step()
        """,
    "both branches need the graph": """
          for i, x in enumerate(batches):
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=True)
              if i % 2 == 0:
                  h.pow(2).sum().backward()
              else:
                  h.pow(3).sum().backward()
              opt_g.step()
        """,
    "a test that gives NumPy's bool": """
          import numpy as np
          for x, w in zip(batches, np.ones(4)):
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=bool(w > 0))
              if w > 0:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "a test that is not known yet is not made early": """
          for x in batches:
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=True)
              is_large = x.sum().item() > -100
              if is_large:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "a test that draws is not made twice": """
          import random
          for x in batches:
              h = G(x)
              opt_g.zero_grad()
        -     h.sum().backward()
        +     h.sum().backward(retain_graph=True)
              if random.random() < 2:
                  h.pow(2).sum().backward()
              opt_g.step()
        """,
    "an emptied no_grad block goes": """
          for x in batches:
        -     with torch.no_grad():
        -         loss = G(x).sum()
        +     loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    "its comments stay": """
          for x in batches:
              # forward
        -     with torch.no_grad():  # saves memory
        -         # the output
        -         y = G(x)
        -         loss = y.sum()
        +     # saves memory
        +     # the output
        +     y = G(x)
        +     loss = y.sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    "a no_grad block on one line": """
          for x in batches:
        -     with torch.no_grad(): loss = G(x).sum()
        +     loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        """,
    "a moved update rather than copied lines": """
          for x in batches:
              a = D(G(x))
              b = a.tanh()
              c = D(b)
              d = c * a
              e = D(d)
              f = e + b
              g = f.tanh()
              h = D(g)
              first = D(x).mean()
        -     opt_d.zero_grad()
        -     first.backward()
        -     opt_d.step()
              print(h.mean().item(), a, b, c, d, e, f, g, opt_d)
              second = (h - x).pow(2).mean()
              opt_g.zero_grad()
              second.backward()
              opt_g.step()
        +     opt_d.zero_grad()
        +     first.backward()
        +     opt_d.step()
        """,
    "a dropped step rather than copied lines": """
          for x in batches:
              a = D(x)
              b = a.tanh()
              c = D(b)
              d = c * a
              e = D(d)
              f = e + b
              g = f.tanh()
              h = D(g)
              opt_d.zero_grad()
              h.mean().backward(retain_graph=True)
        -     opt_d.step()
              second = (h - x).pow(2).mean()
              second.backward()
              opt_d.step()
        """,
    "a confined backward pass rather than copied lines": """
          class Agent:
              def __init__(self):
                  self.actor = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
                  self.actor.optimizer = torch.optim.SGD(self.actor.parameters(), lr=0.1)
          agents = [Agent(), Agent()]
          for x in batches:
              actions = []
              views = []
              for agent in agents:
                  seen = x + 1
                  seen = seen.clamp(-1, 1)
                  action = agent.actor(seen)
                  views.append(seen)
                  actions.append(action)
              joint = torch.cat(actions, dim=1)
              state = sum(views)
              for index, agent in enumerate(agents):
                  loss = D(joint + state)[:, index].mean()
                  agent.actor.optimizer.zero_grad()
        -         loss.backward(retain_graph=True)
        +         loss.backward(inputs=[p for p in agent.actor.parameters() if p.requires_grad])
                  agent.actor.optimizer.step()
        """,
    "one more call of the method that fills the fields": """
          class Trainer:
              def forward(self):
                  noise = torch.randn(8, 4)
                  self.first, self.second = G(noise), G(-noise)
              def look(self):
                  self.forward()
              def score(self, fake):
                  return D(fake).mean()
              def backward_alone(self):
        +         self.forward()
                  loss = self.score(self.first)
                  (loss + self.score(self.second)).backward()
              def update(self):
                  opt_g.zero_grad()
                  self.score(self.first).backward()
                  opt_g.step()
                  opt_g.zero_grad()
                  self.backward_alone()
                  opt_g.step()
          D.requires_grad_(False)
          trainer = Trainer()
          for x in batches:
              trainer.look()
              trainer.update()
        """,
    "a named tuple as the state": """
          from typing import NamedTuple
          class State(NamedTuple):
              h: torch.Tensor
              c: torch.Tensor
          cell = nn.LSTMCell(4, 4)
          opt = torch.optim.SGD(cell.parameters(), lr=0.1)
          state = State(torch.zeros(8, 4), torch.zeros(8, 4))
          for x in batches:
              state = State(*cell(x, state))
              opt.zero_grad()
              state.h.sum().backward()
              opt.step()
        +     state = State(h=state.h.detach(), c=state.c.detach())
        """,
    "a named tuple with a counter": """
          from collections import namedtuple
          State = namedtuple("State", "h steps")
          class Net(nn.Module):
              def __init__(self):
                  super().__init__()
                  self.cell = nn.GRUCell(4, 4)
              def forward(self, x, state):
                  h = self.cell(x, state.h)
                  return h, State(h, state.steps + 1)
          net = Net()
          opt = torch.optim.SGD(net.parameters(), lr=0.1)
          state = State(torch.zeros(8, 4), 0)
          for x in batches:
              y, state = net(x, state)
              opt.zero_grad()
              y.sum().backward()
              opt.step()
        +     state = State(h=state.h.detach(), steps=state.steps)
          print(state.steps)
        """,
    "a named tuple that starts as None": """
          from collections import namedtuple
          State = namedtuple("State", "h c")
          cell = nn.LSTMCell(4, 4)
          opt = torch.optim.SGD(cell.parameters(), lr=0.1)
          state = None
          for x in batches:
              h, c = cell(x, state)
              state = State(h, c)
              opt.zero_grad()
              h.sum().backward()
              opt.step()
        +     state = State(h=state.h.detach(), c=state.c.detach())
          print(state.h)
        """,
    "a frozen dataclass as the state": """
          from dataclasses import dataclass
          @dataclass(frozen=True)
          class State:
              h: torch.Tensor
              n: int
          state = State(torch.zeros(8, 4), 0)
          for x in batches:
              state = State(G(x + state.h), state.n + 1)
              opt_g.zero_grad()
              state.h.sum().backward()
              opt_g.step()
        +     state = State(h=state.h.detach(), n=state.n)
        """,
}


@pytest.mark.parametrize("name", REPAIRS)
def test_repair(name):
    before, after = (SETUP + side for side in sides(REPAIRS[name]))
    assert gradfix.fix_source(before) == after
    assert error_of(after) is None
    assert gradfix.check_source(after).findings == ()


def test_a_confined_pass_gives_each_agent_the_gradient_of_its_own_loss():
    before, after = sides(REPAIRS["a confined backward pass rather than copied lines"])
    start = before[: before.index("    for index, agent")]
    by_definition = start + (
        "    weights = [list(agent.actor.parameters()) for agent in agents]\n"
        "    losses = D(joint + state).mean(0)\n"
        "    for loss, own in zip(losses, weights):\n"
        "        for w, g in zip(own, torch.autograd.grad(loss, own, retain_graph=True)):\n"
        "            w.grad = g\n"
        "    for agent in agents:\n"
        "        agent.actor.optimizer.step()\n"
    )
    assert_close(_trained(after), _trained(by_definition))


def test_a_pass_is_not_confined_if_another_step_applies_its_gradients():
    before, _ = sides(REPAIRS["a confined backward pass rather than copied lines"])
    clear = "        agent.actor.optimizer.zero_grad()\n"
    before = before.replace(clear, "") + clear
    assert "inputs=" not in gradfix.fix_source(SETUP + before)


def _trained(source):
    torch.manual_seed(0)
    exec(SETUP + source, names := {})
    return [agent.actor.state_dict() for agent in names["agents"]]
