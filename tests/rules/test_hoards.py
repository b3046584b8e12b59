"""Graphs that are hoarded inside containers, and losses that never go backward."""

import pytest
from rules.programs import SETUP, error_of, program, sides

import gradfix

HOARDS = {
    "a dict by step": """
          log = {}
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log[i] = loss
        +     log[i] = loss.detach()
          print(log)
        """,
    "a tuple in a dict by step": """
          log = {}
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log[i] = (x, loss)
        +     log[i] = (x, loss.detach())
          print(log)
        """,
    "totals by name": """
          log = {}
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
              for k, v in {"a": loss, "b": loss * 2}.items():
        -         log[k] = log.get(k, 0) + v
        +         log[k] = log.get(k, 0) + v.detach()
          print(log)
        """,
    "lists by name": """
          log = {"a": [], "b": []}
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
              for k, v in {"a": loss, "b": loss * 2}.items():
        -         log[k].append(v)
        +         log[k].append(v.detach())
          print(log)
        """,
    "a tuple with a name": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     entry = (i, loss)
        +     entry = (i, loss.detach())
              log.append(entry)
          print(log)
        """,
    "a dict with a name": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
              entry = {"i": i, "loss": loss}
        -     log.append(entry)
        +     log.append({**entry, "loss": entry["loss"].detach()})
          print(log)
        """,
    "a call of dict": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.append(dict(i=i, loss=loss))
        +     log.append(dict(i=i, loss=loss.detach()))
          print(log)
        """,
    "a list in a dict": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.append({"i": i, "losses": [loss, loss * 2]})
        +     log.append({"i": i, "losses": [loss.detach(), (loss * 2).detach()]})
          print(log)
        """,
    "a list that is added to": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log += [loss]
        +     log += [loss.detach()]
          print(log)
        """,
    "a list that is made anew": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log = log + [loss]
        +     log = log + [loss.detach()]
          print(log)
        """,
    "extend": """
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.extend([loss, loss * 2])
        +     log.extend([loss.detach(), (loss * 2).detach()])
          print(log)
        """,
    "a list of fixed length": """
          log = [None] * 4
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log[i] = loss
        +     log[i] = loss.detach()
          print(log)
        """,
    "a tensor of fixed length": """
          log = torch.zeros(4)
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log[i] = loss
        +     log[i] = loss.detach()
          print(log)
        """,
    "a growing tensor": """
          log = torch.zeros(0)
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log = torch.cat([log, loss.view(1)])
        +     log = torch.cat([log, loss.view(1).detach()])
          print(log)
        """,
    "a dataclass": """
          from dataclasses import dataclass
          @dataclass
          class Rec:
              step: int
              loss: torch.Tensor
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.append(Rec(step=i, loss=loss))
        +     log.append(Rec(step=i, loss=loss.detach()))
          print(log)
        """,
    "a named tuple": """
          from typing import NamedTuple
          class Rec(NamedTuple):
              step: int
              loss: torch.Tensor
          log = []
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.append(Rec(i, loss))
        +     log.append(Rec(i, loss.detach()))
          print(log)
        """,
    "a dict that a step returns": """
          def step(x):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     return {"loss": loss, "n": len(x)}
        +     return {"loss": loss.detach(), "n": len(x)}
          log = []
          for x in batches:
              log.append(step(x))
          print(log)
        """,
    "a dataclass that a step returns": """
          from dataclasses import dataclass
          @dataclass
          class Rec:
              step: int
              loss: torch.Tensor
          def step(x):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     return Rec(1, loss)
        +     return Rec(1, loss.detach())
          log = []
          for x in batches:
              log.append(step(x))
          print(log)
        """,
    "a comprehension": """
          def step(x):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
              return loss
        - log = [step(x) for x in batches]
        + log = [step(x).detach() for x in batches]
          print(log)
        """,
    "a meter that also gets numbers": """
          class M:
              def __init__(self):
                  self.v = {}
              def update(self, **kw):
                  for k, v in kw.items():
                      self.v.setdefault(k, []).append(v)
          log = M()
          for i, x in enumerate(batches):
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.update(loss=loss, i=i)
        +     log.update(loss=loss.detach(), i=i)
          print(log.v)
        """,
    "a helper that also packs numbers": """
          def pack(v):
              return v, 1
          log = []
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        -     log.append(pack(loss))
        +     log.append(pack(loss.detach()))
          print(log, pack(0.5))
        """,
    "a validation loss": """
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
          crit = nn.MSELoss()
          log = 0
          for i, x in enumerate(batches):
              loss = crit(G(x), x)
        -     log += loss * len(x)
        +     log += loss.detach() * len(x)
          print(log)
        """,
    "a validation loss of two terms": """
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
          log = 0
          for i, x in enumerate(batches):
              loss = F.mse_loss(G(x), x) + 0.1 * G(x).abs().mean()
        -     log += loss
        +     log += loss.detach()
          print(log)
        """,
    "a validation loss from a helper": """
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
          def f(x):
              return (G(x) - x).pow(2).mean().sqrt()
          log = 0
          for i, x in enumerate(batches):
        -     log += f(x)
        +     log += f(x).detach()
          print(log)
        """,
    "a sum over a generator": """
          for x in batches:
              loss = G(x).sum()
              opt_g.zero_grad()
              loss.backward()
              opt_g.step()
        - print(sum(F.mse_loss(G(x), x) for x in batches))
        + print(sum(F.mse_loss(G(x), x).detach() for x in batches))
        """,
    "a function that returns only the number": """
          def fit():
              for x in batches:
                  loss = G(x).sum()
                  opt_g.zero_grad()
                  loss.backward()
                  opt_g.step()
              total = 0
              for x in batches:
        -         total += F.mse_loss(G(x), x)
        +         total += F.mse_loss(G(x), x).detach()
              return total.item()
        """,
}
NEAR_MISSES = {
    "an unseen caller gets the total": """
        def fit():
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            total = 0
            for x in batches:
                total += F.mse_loss(G(x), x)
            return total
        """,
    "it is left in a global": """
        def fit():
            global total
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            total = 0
            for x in batches:
                total += F.mse_loss(G(x), x)
            print(total)
        """,
    "it is left in a closure": """
        def fit():
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            total = 0
            for x in batches:
                total += F.mse_loss(G(x), x)
            return lambda: total
        """,
    "it is left in an argument": """
        def fit(out):
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            total = 0
            for x in batches:
                total += F.mse_loss(G(x), x)
            out.total = total
        """,
    "it is left in a field": """
        class A:
          def fit(self):
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            total = 0
            for x in batches:
                total += F.mse_loss(G(x), x)
            self.total = total
        """,
    "it is left in a list of the module": """
        LOG = []
        def fit():
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            for x in batches:
                LOG.append(F.mse_loss(G(x), x))
        """,
    "records go to unseen code": """
        import unseen
        from dataclasses import dataclass
        @dataclass
        class R:
            t: object
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        log = []
        for x in batches:
            log.append(R(F.mse_loss(G(x), x)))
        unseen.go(log)
        """,
    "the records are the loss": """
        from dataclasses import dataclass
        @dataclass
        class R:
            t: object
        log = []
        for x in batches:
            log.append(R(F.mse_loss(G(x), x)))
        sum(r.t for r in log).backward()
        opt_g.step()
        """,
    "the dict is the loss": """
        log = {}
        for i, x in enumerate(batches):
            log[i] = G(x).sum()
        sum(log.values()).backward()
        opt_g.step()
        """,
    "the tensor is the loss": """
        log = torch.zeros(4)
        for i, x in enumerate(batches):
            log[i] = G(x).sum()
        log.sum().backward()
        opt_g.step()
        """,
    "the list is differentiated": """
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        log = [G(x).pow(2).sum() for x in batches]
        print([torch.autograd.grad(l, G.parameters()) for l in log])
        """,
    "the entry goes backward first": """
        def step(x):
            return G(x).sum(), 1
        log = []
        for x in batches:
            out = step(x)
            opt_g.zero_grad()
            out[0].backward()
            opt_g.step()
            log.append(out)
        print(log)
        """,
    "it is sometimes a number": """
        log = {}
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log[i] = loss if i % 2 else 0.0
        print(log)
        """,
    "arithmetic on what is sometimes a number": """
        log = []
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            v = 0.0
            if x.sum() > 0:
                v = loss
            log.append({"v": v * 2})
            log.extend([v])
        print(log)
        """,
    "the larger of it and a number": """
        log = []
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log.append(max(loss, 0))
        print(log)
        """,
    "some of the values are numbers": """
        log = {"a": [], "b": []}
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            for k, v in {"a": loss, "b": 0.1}.items():
                log[k].append(v)
        print(log)
        """,
    "one key": """
        log = {}
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log["loss"] = loss
        print(log)
        """,
    "the key wraps round": """
        log = {}
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log[i % 2] = loss
        print(log)
        """,
    "a bounded deque": """
        from collections import deque
        log = deque(maxlen=2)
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log.append(loss)
        print(log)
        """,
    "the list lives for one update": """
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log = []
            for v in (loss, loss * 2):
                log.append(v)
            print(log)
        """,
    "the entry becomes a number": """
        log = []
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log.append({"l": loss})
            log[-1]["l"] = log[-1]["l"].item()
        print(log)
        """,
    "the field becomes a number": """
        from dataclasses import dataclass
        @dataclass
        class R:
            t: object
        log = []
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            r = R(loss)
            r.t = r.t.item()
            log.append(r)
        print(log)
        """,
    "a total that nothing reads": """
        log = 0
        for i, x in enumerate(batches):
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
            log += D(G(x)).mean()
        """,
}
MAYBE_FORGOTTEN = {
    "the step has no other loss": """
        for x in batches:
            loss = G(x).sum()
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        total = 0
        for x in batches:
            total += D(x).mean()
        opt_d.zero_grad()
        opt_d.step()
        print(total)
        """,
    "the objective has only its value": """
        log = []
        for x in batches:
            log.append(G(x).sum())
        (torch.tensor(log).sum() + G(z).sum()).backward()
        opt_g.step()
        """,
}


@pytest.mark.parametrize("name", HOARDS)
def test_hoard(name, capsys):
    before, after = (SETUP + side for side in sides(HOARDS[name]))
    assert [finding.rule for finding in gradfix.check_source(before).findings] == ["graph-hoarding"]
    assert gradfix.fix_source(before) == after
    assert error_of(after) is None
    assert "grad_fn" not in capsys.readouterr().out
    assert gradfix.check_source(after).findings == ()


@pytest.mark.parametrize("reason", NEAR_MISSES)
def test_near_miss(reason):
    source = program(NEAR_MISSES[reason])
    if "import unseen" not in source:
        assert error_of(source) is None
    assert gradfix.check_source(source, select="graph-hoarding", unsafe_fixes=True).findings == ()


@pytest.mark.parametrize("reason", MAYBE_FORGOTTEN)
def test_a_loss_that_may_be_forgotten_is_not_cut_unasked(reason):
    result = gradfix.check_source(program(MAYBE_FORGOTTEN[reason]), select="graph-hoarding")
    assert [finding.fix.safety for finding in result.findings] == ["unsafe"]
    assert result.changes == ()
