"""Rulings that hang on time or noise, from runs built by hand."""

from dataclasses import replace

import pytest

from gradfix._runtime.judgement import judge
from gradfix._runtime.run import Digest, Ending, Failure, Run, Step
from gradfix._runtime.savings import savings

ERROR = Failure("ValueError", "no")


def run(ending, *gradients, marked_after=0, failure=None):
    digests = [Digest(hash(value), value, (value,) * 4) for value in gradients]
    steps = tuple(
        Step(process="MainProcess", number=number, optimizer="SGD", gradients=(digest,))
        for number, digest in enumerate(digests, 1)
    )
    return Run(
        ending=Ending(ending),
        failure=failure,
        steps=steps,
        backward_seconds=(1.0,) * len(steps),
        marks={0: marked_after},
    )


@pytest.mark.parametrize(
    ("original", "fixed", "expected"),
    [
        (run("timeout", 1, 2), run("timeout", 1, 2, 3), "identical"),
        (run("timeout", 1, 2), run("steps", 1, 5, 3), "changed"),
        (run("timeout", 1, 2), run("steps", 1, 2, 3, marked_after=2), "not-executed"),
        (run("timeout", 1), run("timeout"), "timeout"),
        (run("timeout"), run("steps", 1), "no-backward"),
        (run("steps", 1, 2), run("timeout", 1), "timeout"),
        (run("timeout", 1), run("failed", 1, 2, failure=ERROR), "timeout"),
        (run("timeout", 1, 2), run("failed", 1, failure=ERROR), "broken"),
        (run("failed", 1, failure=ERROR), run("timeout", 1), "timeout"),
        (run("failed", 1, failure=ERROR), run("timeout", 1, 2), "repaired"),
        (run("steps", 1), replace(run("steps", 1), trouble="no memory"), "not-recorded"),
    ],
)
def test_time_outs(original, fixed, expected):
    ruling = judge(original, fixed, (), lambda: original)
    assert (ruling.doubt or ruling.outcome) == expected


@pytest.mark.parametrize(
    ("repeat", "expected"),
    [((1, 2.001, 3), "changed"), ((1, 2, 9), "changed"), ((1, 2.5, 3), "inconclusive")],
)
def test_a_change_must_stand_out_from_the_originals_own_noise(repeat, expected):
    ruling = judge(run("steps", 1, 2, 3), run("steps", 1, 4, 3), (), lambda: run("steps", *repeat))
    assert ruling.outcome == expected


@pytest.mark.parametrize(
    ("first", "fixed", "second", "quoted"),
    [(10, 5, 11, [(10, 5)]), (10, 5, 7, []), (10, 9.5, 10, []), (0.01, 0.001, 0.01, [])],
)
def test_time_saved_must_stand_out_from_the_noise(first, fixed, second, quoted):
    def timed(seconds):
        return Run(ending=Ending.STEPS, backward_seconds=(99.0, seconds))

    found = savings(timed(first), timed(fixed), lambda: timed(second))
    assert [(saving.before, saving.after) for saving in found] == quoted
