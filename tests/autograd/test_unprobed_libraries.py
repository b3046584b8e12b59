"""Libraries that cannot be installed beside a CPU build of torch: see docs/libraries.md."""

import pytest
from rules.programs import program

import gradfix

LOOP = """
    import bitsandbytes, deepspeed, timm
    net = timm.create_model("resnet18")
    criterion = timm.loss.LabelSmoothingCrossEntropy()
    opt = {optimizer}
    scheduler, epochs = timm.scheduler.create_scheduler_v2(opt)
    ema = timm.utils.ModelEmaV3(net)
    for x in batches:
        loss = criterion(net(x), z)
        timm.utils.accuracy(loss, z)
        {clear}
        loss.backward()
        opt.step()
        scheduler.step_update(1)
        ema.update(net)
    """
OPTIMIZERS = [
    "timm.optim.create_optimizer_v2(net, 'adamw')",
    "bitsandbytes.optim.AdamW8bit(net.parameters())",
    "deepspeed.ops.adam.FusedAdam(net.parameters())",
]


def codes(source):
    return [finding.code for finding in gradfix.check_source(source).findings]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_an_optimizer_is_tied_to_its_weights(optimizer):
    result = gradfix.check_source(
        program(LOOP.format(optimizer=optimizer, clear="opt.zero_grad()"))
    )
    assert (list(result.findings), result.coverage[0].status) == ([], "followed")
    assert codes(program(LOOP.format(optimizer=optimizer, clear=""))) == ["GF301"]


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_its_early_step_is_not_said_to_raise(optimizer):
    early = "opt.zero_grad(); net(x).sum().backward(); opt.step(); opt.zero_grad()"
    source = program(LOOP.format(optimizer=optimizer, clear=early))
    (finding,) = gradfix.check_source(source).findings
    assert (finding.code, finding.raises, finding.included) == ("GF201", None, False)


ENGINE = """
    import deepspeed
    engine, _, _, _ = deepspeed.initialize(model={model}, config="ds.json")
    for x in batches:
        loss = engine(x).pow(2).mean()
        {passes}
        engine.step()
    """


@pytest.mark.parametrize("model", ["D", "nn.Linear(4, 4)"])
@pytest.mark.parametrize(
    ("passes", "expected"),
    [
        ("engine.backward(loss)", []),
        ("engine.backward(loss, True); engine.backward(loss)", []),
        ("engine.backward(loss); engine.backward(loss)", ["GF203"]),
        ("engine.backward(loss.detach())", ["GF302"]),
    ],
)
def test_an_engine_goes_backward_steps_and_clears(model, passes, expected):
    assert codes(program(ENGINE.format(model=model, passes=passes))) == expected
