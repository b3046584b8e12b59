"""Programs that run, and whose numbers the obvious fix would change. Plain `apply` leaves them."""

import pytest
from rules.programs import error_of, program

import gradfix

RUNNING = {
    "autocast saves copies of the weights": """
        for x in batches:
            with torch.autocast("cpu", dtype=torch.bfloat16):
                fake = G(x)
                loss_d = D(fake.detach()).mean() - D(x).mean()
                loss_g = -D(fake).mean()
            opt_d.zero_grad()
            loss_d.backward()
            opt_d.step()
            opt_g.zero_grad()
            loss_g.backward()
            opt_g.step()
        """,
    "two periods do not meet again before the loop ends": """
        for step, x in enumerate(torch.utils.data.DataLoader(torch.randn(24, 4), batch_size=4)):
            loss = D(x).pow(2).mean()
            if (step + 1) % 2 == 0:
                opt_d.step()
                opt_d.zero_grad()
            if step % 3 == 1:
                loss.backward()
        """,
    "autocast has a recurrent cell save copies of its weights": """
        cell = nn.GRUCell(4, 4)
        opt = torch.optim.SGD(cell.parameters(), lr=0.1)
        state = torch.zeros(8, 4)
        for x in batches:
            with torch.autocast("cpu"):
                state = cell(x, state)
            opt.zero_grad()
            state.pow(2).mean().backward(retain_graph=True)
            opt.step()
        """,
    "a hook writes to what its factory was given": """
        def save_to(store):
            def hook(module, inputs, output):
                store["out"] = output.detach()
            return hook

        seen = {}
        G.register_forward_hook(save_to(seen))
        G(z)
        F.mse_loss(G.forward(batches[0]), seen["out"]).backward()
        """,
    "apply puts a spectral norm on a layer": """
        def normalise(module):
            nn.utils.spectral_norm(module)

        layer = nn.Linear(4, 4)
        layer.apply(normalise)
        layer(z)
        print(layer.forward(z))
        """,
    "a copy of a layer has a hook of its own": """
        import copy

        head = copy.deepcopy(nn.Linear(4, 4))
        head.register_forward_hook(lambda module, inputs, output: output.softmax(-1))
        print(head.forward(z))
        """,
    "an optimizer that is looked up may write through .data": """
        import types

        def by_hand(parameters):
            held = list(parameters)
            return types.SimpleNamespace(
                zero_grad=D.zero_grad, step=lambda: [p.data.sub_(p.grad) for p in held]
            )

        opt_d = eval("by_" + "hand".lower())(D.parameters())
        for x in batches:
            fake = G(x)
            loss_d, loss_g = D(fake.detach()).mean(), -D(fake).mean()
            opt_d.zero_grad()
            loss_d.backward()
            opt_d.step()
            opt_g.zero_grad()
            loss_g.backward()
            opt_g.step()
        """,
    "a re-wrapped list is one term of the loss": """
        for x in batches:
            terms = [D(x).mean(), D(z).mean()]
            opt_d.zero_grad()
            (D(x).pow(2).mean() + torch.tensor(terms).sum()).backward()
            opt_d.step()
        """,
}


@pytest.mark.parametrize("name", RUNNING)
def test_the_fix_is_offered_only_as_unsafe(name):
    source = program(RUNNING[name])
    result = gradfix.check_source(source)
    assert error_of(source) is None
    assert [finding.fix and finding.fix.safety for finding in result.findings] == ["unsafe"]
    assert not result.changes
    assert error_of(result.findings[0].fix.changes[0].after.decode()) is None
