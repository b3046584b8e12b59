"""gradfix against PyTorch, on a small fixed sample. `python -m generated` does longer runs."""

import pytest
from generated.disguises import hidden, misleading
from generated.figures import RAISING, agreement
from generated.layouts import LAYOUTS, arrange, rename
from generated.operators import layers, operators
from generated.programs import sample
from generated.properties import PROPERTIES, Trial, examine
from generated.runner import run

SEED, COUNT = 0, 160


def shown(trials: list[Trial], *names: str) -> str:
    return "\n".join(
        f"# {name}: {seen}\n{trial.program.source}"
        for trial in trials
        for name, seen in trial.violations.items()
        if name in names
    )


def test_gradfix_agrees_with_pytorch():
    trials = [examine(program) for program in sample(SEED, COUNT)]

    outcomes = [trial.outcome for trial in trials]
    assert 0.3 < outcomes.count("runs") / COUNT < 0.7
    assert {"freed", "stale"} <= set(outcomes)
    assert {name for trial in trials for name in trial.tested} == set(PROPERTIES)

    # A repair may be out of reach in one layout, as when its inputs are local to another method.
    violations = shown(trials, *(set(PROPERTIES) - {*RAISING, "wrapping-fix"}))
    assert not violations, violations
    right, judged = agreement(trials)
    assert right >= 0.98 * judged, shown(trials, *RAISING)


def test_a_seed_fixes_the_programs():
    assert list(sample(1, 15))[:10] == list(sample(1, 10)) != list(sample(2, 10))


def test_layouts_and_names_do_not_change_what_a_program_does():
    for program in sample(SEED, 20):
        expected = run(program.script)
        for layout in LAYOUTS:
            source = rename(arrange(program.script, layout))
            assert run(source).trains_like(expected), source
        for disguise in (misleading(program.source), hidden(program.source)):
            assert run(*disguise).trains_like(expected), disguise


def test_operators_layers_and_wrappers_are_drawn():
    assert len(operators()) > 300 and len(layers()) > 30
    text = "".join(program.script for program in sample(SEED, 300))
    wrappers = ("autocast", "GradScaler", "checkpoint(", "compile(", "DistributedData", "fused=")
    assert all(wrapper in text for wrapper in wrappers)


@pytest.mark.parametrize("change", ["weight.grad *= 2", "weight.grad = None", "opt.step()"])
def test_the_runner_sees_a_change_in_what_the_steps_take(change):
    source = (
        "import torch\n"
        "weight = torch.ones(2, requires_grad=True)\n"
        "opt = torch.optim.SGD([weight], lr=0)\n"
        "weight.sum().backward()\n"
        "{}\n"
        "opt.step()\n"
    )
    before, after = run(source.format("")), run(source.format(change))
    assert before.outcome == after.outcome == "runs"
    assert not after.trains_like(before)
