"""With each wrapper and precision setting, gradfix says that a program raises just if it does."""

import logging

import pytest
from rules.programs import error_of, program

import gradfix

EARLY_STEP = """
    {setup}

    {decorator}
    def losses(x):
        with {context}:
            return D(x).float().mean(), {second}.float().pow(2).mean()

    for x in batches:
        first, second = losses(x)
        opt_d.zero_grad()
        {first}
        {step}
        opt_d.zero_grad()
        {later}
        {step}
    """
PLAIN = {
    "setup": "",
    "decorator": "",
    "context": "torch.enable_grad()",
    "second": "D(z)",
    "first": "first.backward()",
    "later": "second.backward()",
    "step": "opt_d.step()",
}
CHECKPOINT = "from torch.utils.checkpoint import checkpoint, checkpoint_sequential"


def scaled(maker):
    return {
        "setup": f"scaler = {maker}",
        "first": "scaler.scale(first).backward()",
        "later": "scaler.scale(second).backward()",
        "step": "scaler.step(opt_d); scaler.update()",
    }


def launched(setup):
    passes = {"first": "launcher.backward(first)", "later": "launcher.backward(second)"}
    return {"setup": setup, **passes}


def fabric(precision):
    made = f"launcher = lightning.Fabric(accelerator='cpu', precision='{precision}')"
    return launched(f"import lightning; {made}; D, opt_d = launcher.setup(D, opt_d)")


def accelerator(precision):
    made = f"launcher = accelerate.Accelerator(cpu=True, mixed_precision='{precision}')"
    return launched(f"import accelerate; {made}; D, opt_d = launcher.prepare(D, opt_d)")


RAISES = {
    "plain": {},
    "GradScaler": scaled("torch.amp.GradScaler('cpu')"),
    "torch.GradScaler": scaled("torch.GradScaler('cpu')"),
    "cpu GradScaler": scaled("torch.cpu.amp.GradScaler()"),
    "cuda GradScaler": scaled("torch.cuda.amp.GradScaler(enabled=False)"),
    "autocast turned off": {"context": "torch.autocast('cpu', enabled=False)"},
    "compiled": {"setup": "D = torch.compile(D, backend='eager')"},
    "compiled in place": {"setup": "D.compile(backend='eager')"},
    "DataParallel": {"setup": "D = nn.DataParallel(D)"},
    "last segment": {"setup": CHECKPOINT, "second": "checkpoint_sequential(D, 2, z, False)"},
    "Fabric": fabric("32-true"),
    "Accelerate": accelerator("no"),
}
SILENT = {
    "autocast": {"context": "torch.autocast('cpu')"},
    "amp.autocast": {"context": "torch.amp.autocast(device_type='cpu')"},
    "cpu autocast": {"context": "torch.cpu.amp.autocast()"},
    "decorator": {"decorator": "@torch.autocast('cpu')"},
    "fused": {"setup": "opt_d = torch.optim.Adam(D.parameters(), fused=True)"},
    "checkpoint": {"setup": CHECKPOINT, "second": "checkpoint(D, z, use_reentrant=False)"},
    "saved aside": {"context": "torch.autograd.graph.save_on_cpu()"},
    "mixed Fabric": fabric("bf16-mixed"),
    "mixed Accelerate": accelerator("bf16"),
}


@pytest.fixture(autouse=True)
def fresh_launchers(monkeypatch):
    from accelerate.state import AcceleratorState

    monkeypatch.setattr(logging.root.manager, "disable", logging.INFO)
    yield
    AcceleratorState._reset_state(reset_partial_state=True)


@pytest.mark.parametrize("name", RAISES | SILENT)
def test_an_early_step(name):
    source = program(EARLY_STEP.format(**PLAIN | (RAISES | SILENT)[name]))
    error = error_of(source)
    assert "inplace operation" in error if name in RAISES else error is None
    (finding,) = gradfix.check_source(source).findings
    assert (finding.code, finding.severity, finding.assumptions) == ("GF201", "error", ())
    assert bool(finding.raises) == (name in RAISES)
    assert not finding.included or name in RAISES


TWIN = """
    import copy
    twin = {made}
    for x in batches:
        loss = twin(G(x)).pow(2).mean()
        {change}
        opt_g.zero_grad()
        loss.backward()
        opt_g.step()
    """


@pytest.mark.parametrize(
    ("made", "change", "raises"),
    [
        ("copy.deepcopy(D)", "D.load_state_dict(G.state_dict())", False),
        ("copy.copy(D)", "D.load_state_dict(G.state_dict())", True),
        ("copy.deepcopy(D)", "twin.load_state_dict(G.state_dict())", True),
        ("copy.deepcopy(D)", "twin.load_state_dict(D.state_dict(), assign=True)", False),
        ("torch.optim.swa_utils.AveragedModel(D)", "twin.update_parameters(D)", True),
        ("torch.optim.swa_utils.AveragedModel(D)", "D.load_state_dict(G.state_dict())", False),
    ],
)
def test_copied_loaded_and_averaged_networks(made, change, raises):
    source = program(TWIN.format(made=made, change=change))
    assert bool(error_of(source)) == raises
    assert any(finding.raises for finding in gradfix.check_source(source).findings) == raises
