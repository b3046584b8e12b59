"""Which weights an optimizer holds, and what may stand between a backward pass and its step."""

import pytest
from rules.programs import error_of, program

import gradfix

LOOP = """
    {setup}
    for x in batches:
        {clear}
        loss = D(x).pow(2).mean()
        {backward}
        {between}
        {step}
    """
PLAIN = {
    "setup": "opt = opt_d",
    "clear": "opt.zero_grad()",
    "backward": "loss.backward()",
    "between": "",
    "step": "opt.step()",
}
INDENT = "\n    "


def made(*lines):
    return {"setup": INDENT.join(lines)}


def between(*lines):
    return {"between": (INDENT + "    ").join(lines)}


def groups(first, second):
    return f"opt = torch.optim.AdamW([{{'params': {first}}}, {{'params': {second}, 'lr': 0.1}}])"


FLAG = "import os; flag = os.getenv('FLAG')"
FOLLOWED = {
    "by rank": made(
        "named = {n: p for n, p in D.named_parameters() if p.requires_grad}",
        groups(
            "[p for p in named.values() if p.dim() >= 2]",
            "[p for p in named.values() if p.dim() < 2]",
        ),
    ),
    "by name": made(
        "plain = ['bias', 'norm']",
        groups(
            "[p for n, p in D.named_parameters() if not any(k in n for k in plain)]",
            "[p for n, p in D.named_parameters() if any(k in n for k in plain)]",
        ),
    ),
    "sorted into lists": made(
        "small, large = [], []",
        "for p in D.parameters(): (small if p.ndim < 2 else large).append(p)",
        groups("small", "large"),
    ),
    "class by a flag": made(
        FLAG, "opt = (torch.optim.Adam if flag else torch.optim.SGD)(D.parameters(), lr=0.1)"
    ),
    "class by name": made(
        FLAG, "opt = getattr(torch.optim, flag or 'Adam')(D.parameters(), lr=0.1)"
    ),
    "options by a flag": made(
        FLAG,
        "more = dict(fused=True) if flag else {}",
        "opt = torch.optim.Adam(D.parameters(), **more)",
    ),
    "of transformers": made("import transformers", "opt = transformers.Adafactor(D.parameters())"),
    "in a dict": made("opts = {'d': opt_d, 'g': opt_g}", "opt = opts['d']"),
    "in a list": made("import types", "self = types.SimpleNamespace(optimizers=[opt_g, opt_d])")
    | {
        "clear": "for opt in self.optimizers: opt.zero_grad()",
        "step": "for opt in self.optimizers: opt.step()",
    },
    "optional scaler": made(
        FLAG, "opt, scaler = opt_d, torch.amp.GradScaler('cpu') if flag else None"
    )
    | {
        "backward": "(loss if scaler is None else scaler.scale(loss)).backward()",
        **between("if scaler is not None: scaler.step(opt); scaler.update()"),
        "step": "if scaler is None: opt.step()",
    },
    "logged": between(
        "for n, p in D.named_parameters():", "    if p.grad is not None: print(p.grad.norm())"
    ),
    "summed": between("norm = sum(p.grad.detach().pow(2).sum().item() for p in D.parameters())"),
    "clipped": between("for p in D.parameters(): p.grad.data.clamp_(-1, 1)"),
    "edited by a flag": made(FLAG, "opt = opt_d")
    | between("if flag:", "    for p in D.parameters(): p.grad.div_(2)"),
}
FRESH = "D = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))"
GUESSED = {
    "by kind of layer": made(
        FRESH,
        "named, decay, rest = dict(D.named_parameters()), set(), set()",
        "for prefix, module in D.named_modules():",
        "    for name, p in module.named_parameters(recurse=False):",
        "        (rest if name.endswith('bias') else decay).add(f'{prefix}.{name}')",
        groups("[named[n] for n in sorted(decay)]", "[named[n] for n in sorted(rest)]"),
    ),
    "factory": made("import lib", FRESH, "opt = lib.build('adam', D)"),
    "parameters last": made("import lib", FRESH, "opt = lib.build('adam', D.parameters())"),
    "wrapper": made("import lib", "opt = lib.Lookahead(opt_d)"),
    "listed by a method": made(
        "import lib",
        "D = net = lib.load().train()",
        "net.parameters()",
        "opt = torch.optim.SGD(net.groups())",
    ),
}


def loop(changes):
    return program(LOOP.format(**PLAIN | changes))


@pytest.mark.parametrize("name", FOLLOWED | GUESSED)
def test_a_missing_clear_is_found(name):
    changes = (FOLLOWED | GUESSED)[name]
    sound = gradfix.check_source(loop(changes))
    assert not sound.findings
    assert {site.status for site in sound.coverage} == {
        "followed" if name in FOLLOWED else "partial"
    }
    findings = gradfix.check_source(loop(changes | {"clear": ""})).findings
    assert {(f.code, bool(f.assumptions)) for f in findings} == {("GF301", name in GUESSED)}
    assert name in GUESSED or error_of(loop(changes)) is None


@pytest.mark.parametrize(
    "edit",
    [
        "p.grad.mul_(0.9)",
        "p.grad.data.copy_(z[0, 0])",
        "p.grad.view(-1).zero_()",
        "p.grad.data = torch.zeros_like(p)",
        "p.grad[:] = 0",
        "nn.init.zeros_(p.grad)",
        "torch._foreach_zero_([p.grad])",
        "lib.wipe(p.grad)",
    ],
)
def test_gradients_that_are_edited_may_need_no_clear(edit):
    changes = made("import lib", "opt = opt_d") | {"clear": ""}
    changes["step"] = f"opt.step(){INDENT}    for p in D.parameters(): {edit}"
    result = gradfix.check_source(loop(changes))
    assert (list(result.findings), result.coverage[0].status) == ([], "partial")


@pytest.mark.parametrize(("name", "codes"), [("scheduler", ["GF301"]), ("helper", [])])
def test_an_unseen_step_that_may_clear_is_admitted(name, codes):
    setup = made(
        "import lib", "opt = opt_d", f"{name} = lib.One(opt) if lib.flag else lib.Two(opt)"
    )
    result = gradfix.check_source(loop(setup | {"clear": "", "step": f"opt.step(); {name}.step()"}))
    assert [finding.code for finding in result.findings] == codes
    assert result.coverage[0].status == "partial"


RIVALS = """
    import lib
    net = lib.load_network()
    net.parameters()
    first, second = {first}, {second}
    for x in batches:
        one, other = net(x, head=1).sum(), net(x, head=2).sum()
        first.zero_grad()
        one.backward()
        first.step()
        second.zero_grad()
        other.backward()
        second.step()
    """
PICKED = (
    "[{{'params': [p for n, p in net.named_parameters() if '{0}' in n and p.ndim == k]}} "
    "for k in (1, 2)]"
)


@pytest.mark.parametrize(
    "maker", ["torch.optim.SGD(net.{0}_groups())", f"torch.optim.SGD({PICKED})"]
)
def test_two_optimizers_on_one_unseen_network_hold_unknown_parts(maker):
    source = program(RIVALS.format(first=maker.format("a"), second=maker.format("b")))
    assert not gradfix.check_source(source).findings


@pytest.mark.parametrize("maker", ["lib.Warmup", "torch.optim.lr_scheduler.ConstantLR"])
def test_a_scheduler_that_is_named_like_an_optimizer_steps_no_weights(maker):
    changes = made("import lib", "opt = opt_d", f"lr_opt = {maker}(opt)")
    changes["backward"] = "lr_opt.step(); loss.backward()"
    assert not gradfix.check_source(loop(changes)).findings


METHOD = """
    class Model:
        def update(self, x):
            {first}
            G(x).sum().backward()
            opt_g.step()
            {second}
            D(x).sum().backward()
            opt_d.step()

    def run(model, x):
        getattr(model, "inner").update(x)
    """


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [("opt_g.zero_grad()", "opt_d.zero_grad()", 0), ("", "opt_d.zero_grad()", 1), ("", "", 0)],
)
def test_a_method_that_clears_one_optimizer_has_forgotten_the_other(first, second, count):
    findings = gradfix.check_source(program(METHOD.format(first=first, second=second))).findings
    assert [(f.code, bool(f.assumptions)) for f in findings] == [("GF301", True)] * count


def test_a_function_that_is_decorated_by_hand_is_called_in_its_loop():
    source = program("""
        import lib
        def update(x):
            D(x).sum().backward()
            opt_d.step()
        update = lib.timed("train")(update)
        for x in batches:
            update(x)
        """)
    assert [finding.code for finding in gradfix.check_source(source).findings] == ["GF301"]


@pytest.mark.parametrize(
    ("data", "status"),
    [
        ("lib.Images('train').shuffled()", "followed"),
        ("torch.utils.data.TensorDataset(lib.features('train'))", "partial"),
        ("lib.Pairs(lib.features('train').relu() + z)", "partial"),
    ],
)
def test_a_batch_has_no_graph_unless_tensors_go_into_its_data_set(data, status):
    source = loop(made("import lib", f"opt, batches = opt_d, torch.utils.data.DataLoader({data})"))
    assert gradfix.check_source(source).coverage[0].status == status
