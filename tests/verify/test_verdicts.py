"""Each verdict, under real PyTorch."""

import pytest
from verify.programs import CALL, DETACH, FREED, GAN, REGRESSION, ruling, try_fix

pytestmark = pytest.mark.usefixtures("warm")

BACKWARD = "loss.backward()"


def test_identical(tmp_path):
    verdict = try_fix(tmp_path, REGRESSION, CALL)
    assert (verdict.outcome, verdict.exit_status) == ("identical", 0)
    assert verdict.ruling.summary == "The gradients agree bit for bit over 6 steps."
    assert len(verdict.fixed.backward_seconds) == 6
    assert verdict.fixed.memory > 2**20


def test_rounding_is_no_change(tmp_path):
    verdict = try_fix(tmp_path, REGRESSION, (BACKWARD, "(loss * 1.0000002).backward()"))
    assert verdict.outcome == "identical"
    assert "to rounding" in verdict.ruling.summary


def test_repaired(tmp_path):
    verdict = try_fix(tmp_path, GAN, DETACH, raises=FREED, steps=7)
    assert (verdict.outcome, verdict.exit_status) == ("repaired", 0)
    failure = verdict.original.failure
    assert str(failure).startswith(FREED)
    assert (str(failure.place), failure.place.code) == ("train.py:16", "loss_g.backward()")
    assert (verdict.fixed.ending, verdict.fixed.length) == ("steps", 7)


def test_a_crash_that_the_program_catches_is_repaired(tmp_path):
    source = GAN.replace(
        "    loss_g.backward()\n",
        "    try:\n        loss_g.backward()\n    except RuntimeError:\n        break\n",
    )
    assert try_fix(tmp_path, source, DETACH).outcome == "repaired"


def test_changed_names_the_first_step_and_its_optimizer(tmp_path):
    late = ("loss_g.backward()", "(loss_g * (1 + (step > 1))).backward()")
    verdict = try_fix(tmp_path, GAN.replace(*DETACH), late)
    assert (verdict.outcome, verdict.exit_status) == ("changed", 1)
    assert "step 6 (Adam, opt_g.step() at train.py:17)" in verdict.ruling.summary


@pytest.mark.parametrize(
    "edit",
    [
        (BACKWARD, "(-loss).backward()"),  # the same norms
        (BACKWARD, "(loss * 1.001).backward()"),
        (BACKWARD, "(loss * float('nan')).backward()"),
        (BACKWARD, "loss.backward(inputs=[model[2].weight])"),
        ("range(6)", "range(5)"),
    ],
)
def test_a_wrong_fix_for_a_running_program_is_caught(tmp_path, edit):
    assert try_fix(tmp_path, REGRESSION, edit).outcome == "changed"


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (("-D(fake)", "-D(fake.detach())"), "gets no gradient"),
        (("= D(fake)", "= float('inf') * D(fake.detach())"), "not finite"),
        (("= D(fake)", "= D(fake.clone())"), "still fails"),
        (("= D(fake)", "= D(fake.detach)"), "another error"),
        (("loss_d.backward()", "loss_d.backward(); break"), "ends before"),
    ],
)
def test_a_wrong_fix_for_a_crash_is_caught(tmp_path, edit, reason):
    verdict = try_fix(tmp_path, GAN, edit, raises=FREED)
    assert (verdict.outcome, verdict.exit_status) == ("broken", 1)
    assert reason in verdict.ruling.summary


@pytest.mark.parametrize(
    ("new", "kind"), [("model(x).detach()", "RuntimeError"), ("model(x", "SyntaxError")]
)
def test_broken_has_the_error(tmp_path, new, kind):
    verdict = try_fix(tmp_path, REGRESSION, (CALL[0], new))
    assert (verdict.outcome, verdict.fixed.failure.kind) == ("broken", kind)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (REGRESSION.replace(BACKWARD, "pass"), "no-backward"),
        ("open('missing.csv')\n" + REGRESSION, "same-error"),
        (REGRESSION + "open('missing.csv')\n", "same-error"),
        (
            REGRESSION.replace(
                "model.forward(x)", "(model.forward(x) if step > 9 else model[0](x))"
            ),
            "not-executed",
        ),
    ],
    ids=["no backward", "early error", "late error", "branch not taken"],
)
def test_inconclusive(tmp_path, source, reason):
    verdict = try_fix(tmp_path, source, CALL)
    assert (verdict.outcome, verdict.exit_status, ruling(verdict)) == ("inconclusive", 2, reason)


@pytest.mark.parametrize(
    "start",
    ["import torch; torch.seed()\n", "import os; os.mkdir('checkpoints')\n"],
    ids=["its own seed", "its own side effect"],
)
def test_a_fix_is_not_blamed_for_what_the_program_does_itself(tmp_path, start):
    assert ruling(try_fix(tmp_path, start + REGRESSION, CALL)) == "unstable"


def test_a_fix_is_not_credited_for_a_crash_that_goes_away_by_itself(tmp_path):
    start = "import os\nif not os.path.exists('cache'):\n    os.mkdir('cache'); 1 / 0\n"
    assert ruling(try_fix(tmp_path, start + REGRESSION, CALL)) == "unstable"


def test_nothing_is_claimed_for_a_fix_that_did_not_run(tmp_path):
    source = REGRESSION + "def unused():\n    return model.forward(0)\nmodel.forward(x[:1])\n"
    edits = (CALL, ("model.forward(0)", "model(0)"), ("model.forward(x[:1])", "model(x[:1])"))
    verdict = try_fix(tmp_path, source, *edits, steps=3)
    assert verdict.outcome == "identical"
    assert [trial.executed for trial in verdict.trials] == ["yes", "no", "no"]


def test_all_common_generators_are_seeded(tmp_path):
    draws = "random.random() * numpy.random.rand() * numpy.random.default_rng().random() * "
    source = "import random, numpy\n" + REGRESSION.replace("torch.randn", draws + "torch.randn")
    assert try_fix(tmp_path, source, CALL).outcome == "identical"


def test_memory_that_is_saved_is_quoted(tmp_path):
    source = REGRESSION + "    ballast = torch.ones(50_000_000)\n"
    verdict = try_fix(tmp_path, source, ("50_000_000", "5"), steps=2)
    saved = {saving.measure: saving.before - saving.after for saving in verdict.savings}
    assert saved["memory"] > 100e6
