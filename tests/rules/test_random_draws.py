"""What a constructor draws at random is a part of the object, and is never drawn again."""

import pytest
import torch
from rules.programs import program

import gradfix
from gradfix._repairs.obstacles import is_random

# These draw only for their option `dropout`, as any network in training may.
LAYERS = {"gru", "lstm", "miopen_rnn", "rnn_relu", "rnn_tanh", "scaled_dot_product_attention"}
FIELD = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.scale = nn.Parameter(torch.ones(4))
            self.mask = self.scale * self.scale * {draw}

        def forward(self, x):
            return x * self.mask

    net = Net()
    opt = torch.optim.SGD(net.parameters(), lr=0.1)
    for x in batches:
        opt.zero_grad()
        net(x).sum().backward()
        opt.step()
    """


def test_every_operator_that_torch_tags_as_seeded_is_known():
    seeded = set()
    for qualified in torch._C._dispatch_get_all_op_names():
        library, _, rest = qualified.partition("::")
        name, _, overload = rest.partition(".")
        if library == "aten" and not name.startswith("_"):
            operator = getattr(getattr(torch.ops.aten, name), overload or "default")
            seeded |= {name} if torch.Tag.nondeterministic_seeded in operator.tags else set()
    assert {name for name in seeded if not is_random(name)} == LAYERS


@pytest.mark.parametrize(
    ("draw", "is_moved"),
    [
        ("torch.ones(4)", True),
        ("torch.poisson(torch.ones(4))", False),
        ("torch.empty(4).exponential_()", False),
        ("torch.empty(4).cauchy_()", False),
    ],
)
def test_a_field_is_computed_anew_unless_it_is_drawn(draw, is_moved):
    (finding,) = gradfix.check_source(program(FIELD.format(draw=draw))).findings
    assert (finding.fix is not None) == is_moved
