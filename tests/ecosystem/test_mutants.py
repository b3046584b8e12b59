import pytest
from ecosystem.equivalence import are_equivalent
from ecosystem.mutants import KINDS, Mutant, edits, sample

GAN = """\
G, D = make()
fake = G(z)
loss_d = D(fake.detach()).mean()
loss_d.backward()
opt_d.step()
D(fake).mean().backward()
opt_g.step()
"""

METHODS = """\
class Model:
    def backward_d(self):
        self.D(self.fake.detach()).backward()
    def backward_g(self):
        self.D(self.fake).backward()
    def train(self):
        self.backward()
        self.optimizer.step()
"""


def mutated(source, kind):
    data = source.encode()
    return [edit.made_in(data).decode() for edit in edits(data) if edit.kind == kind]


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        ("remove-detach", GAN.replace("D(fake).mean()", "D(other).mean()")),
        ("remove-detach", GAN.replace("opt_d.step()", "fake = G(z)")),
        ("remove-detach", GAN.replace("loss_d.backward()", "print(loss_d)")),
        ("remove-detach", GAN.replace("D(fake.detach()).mean()", "D(fake.detach()).item()")),
        ("remove-detach", GAN.replace("fake = G(z)", "with torch.no_grad(): fake = G(z)")),
        ("remove-detach", GAN.replace(".step()", ".other()")),
        ("add-retain", "opt.step()\nloss.backward()"),
        ("add-retain", "loss.backward(create_graph=True)\nopt.step()"),
        ("spell-forward", "net = make()\nnet(x)"),
        ("spell-forward", "net = nn.ReLU()\nnet = wrap(net)\nnet(x)"),
        ("spell-forward", "net = nn.ReLU()\ndef run(net): net(x)"),
        ("spell-forward", "class Net: pass\nnet = Net()\nnet(x)"),
        ("spell-forward", "class N(nn.Module):\n def __call__(self): pass\nnet = N()\nnet()"),
    ],
)
def test_near_misses_are_no_sites(kind, source):
    assert mutated(source, kind) == []


@pytest.mark.parametrize("source", [GAN, METHODS, "\ufeff# é\r\n" + GAN.replace("\n", "\r\n")])
def test_a_needed_detach_is_removed(source):
    assert mutated(source, "remove-detach") == [source.replace(".detach()", "")]


def test_each_backward_of_a_tensor_retains_in_turn():
    found = mutated(METHODS, "add-retain")
    assert [source.count("retain_graph=True") for source in found] == [1, 1]
    assert all("self.backward()" in source for source in found)


@pytest.mark.parametrize(
    "source",
    [
        "class Net(nn.Module): pass\nnet = Net().cuda()\nnet = net.to(d)\nprint('é', net(x))",
        "class A:\n def f(self): self.net = nn.ReLU()\n def g(self): self.net(x)",
    ],
)
def test_forward_is_spelled_out(source):
    assert mutated(source, "spell-forward") == [source.replace("net(x)", "net.forward(x)")]


def test_the_sample_depends_on_the_seed_alone():
    pool = [Mutant("p", f"{n}.py", edit) for n in range(30) for edit in edits(GAN.encode())]
    chosen = sample(pool, 4, seed=1)
    assert sorted(mutant.edit.kind for mutant in chosen) == sorted(KINDS[:2] * 4)
    assert chosen == sample(pool[::-1], 4, seed=1) != sample(pool, 4, seed=2)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("D(x.detach())", "D( (x).detach() )  # cut", True),
        ("D(x.detach()[0].view(-1))", "D(x[0].view(-1).detach())", True),
        ("D(x.detach())", "D(x)", False),
        ("D(x.detach())", "D(x).detach()", False),
        ("x.detach().mul(w)", "x.mul(w).detach()", False),
    ],
)
def test_equivalence(first, second, expected):
    assert are_equivalent(first.encode(), second.encode()) == expected
