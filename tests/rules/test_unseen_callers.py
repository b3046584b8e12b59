"""Whether an argument from a caller out of sight may bring a graph that has to be retained."""

import pytest
from rules.programs import error_of, program

import gradfix

ESTIMATOR = """
    class Estimator:
        def __init__(self, {setting}):
            self.given = given

        def {method}(self, {argument}):
            for _ in range(10):
                opt_d.zero_grad()
                loss = D({value}).pow(2).mean()
                loss.backward(retain_graph=True)
                opt_d.step()
    """


def estimator(setting="given=1", method="run", argument="", value="z * self.given"):
    return program(ESTIMATOR.format(setting=setting, method=method, argument=argument, value=value))


def is_dropped(source):
    result = gradfix.check_source(source, select="needless-retain-graph", unsafe_fixes=True)
    return bool(result.changes)


def test_a_signature_is_only_a_guess():
    (finding,) = gradfix.check_source(estimator(argument="given=2", value="z * given")).findings
    assert (finding.fix.safety, finding.assumptions) == (
        "unsafe",
        ("`given` brings no graph with it.",),
    )


@pytest.mark.parametrize(
    ("parameter", "in_constructor", "elsewhere"),
    [
        ("given", False, False),
        ("given=None", False, False),
        ("given=2", True, True),
        ("given=-0.5", True, True),
        ("given=True", True, True),
        ("given='mean'", True, True),
        ("given=(1, 2)", True, True),
        ("given=()", False, False),
        ("given=0", True, False),
        ("given=0.0", True, False),
        ("given=1.0", True, False),
        ("given: int", True, True),
        ("given: float", True, False),
        ("given: float = 0.5", True, True),
        ("*, given: int | None = None", True, True),
        ("given: tuple[int, ...]", True, True),
        ("given: torch.Tensor", False, False),
        ("given: float | torch.Tensor = 1.0", False, False),
        ("given: list[torch.Tensor]", False, False),
    ],
)
def test_the_signature_shows_a_setting(parameter, in_constructor, elsewhere):
    assert is_dropped(estimator(setting=parameter)) == in_constructor
    assert is_dropped(estimator(argument=parameter, value="z * given")) == elsewhere


@pytest.mark.parametrize(
    ("method", "argument", "value", "expected"),
    [
        ("fit", "X", "X", True),
        ("partial_fit", "train_data", "train_data", True),
        ("partial_fit", "h", "h", False),
        ("fit", "X: torch.Tensor", "X", False),
        ("run", "X", "X", False),
        ("fit", "X, prior", "X + prior", False),
        ("fit", "features", "features", False),
        ("fit", "embeddings", "embeddings", False),
        ("run", "X", "torch.as_tensor(X.astype('float32'))", True),
        ("run", "X", "torch.as_tensor(X)", False),
    ],
)
def test_a_data_set_brings_no_graph(method, argument, value, expected):
    assert is_dropped(estimator(method=method, argument=argument, value=value)) == expected


@pytest.mark.parametrize(
    ("source", "caller"),
    [
        (estimator(), "Estimator(G(z)).run()"),
        (estimator(method="fit", argument="X", value="X"), "Estimator().fit(G(z))"),
    ],
    ids=["a setting", "a data set"],
)
def test_a_caller_in_sight_outweighs_the_signature(source, caller):
    assert is_dropped(source)
    whole = f"{source}{caller}\n"
    assert error_of(whole) is None
    assert "a second time" in error_of(whole.replace("retain_graph=True", ""))
    assert not is_dropped(whole)
