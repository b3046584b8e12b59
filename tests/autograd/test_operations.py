"""The data on torch's operators and layers is what a probe of the installed torch gives."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from gradfix._torch import operations, probed
from gradfix._torch.operations import Effect, effect_of, named

TESTS = Path(__file__).parents[1]


def test_the_committed_data_is_what_the_probe_measures():
    # In a process of its own, since torch's test package changes torch as it loads.
    probe = subprocess.run([sys.executable, "-m", "probe"], cwd=TESTS, capture_output=True)
    assert probe.returncode == 0, probe.stderr.decode()
    committed = Path(probed.__file__).with_name("probed.json")
    assert json.loads(probe.stdout) == json.loads(committed.read_bytes())


def test_each_result_is_told_apart():
    form = named("torch.max").forms["tuple"]
    assert (list(form.graphs), list(form.fields)) == ([True, False], ["values", "indices"])


def test_layers_have_their_parameters_by_name():
    assert list(named("torch.nn.Linear").weights) == list(dict(nn.Linear(1, 1).named_parameters()))
    assert named("torch.nn.InstanceNorm2d").switches["affine"][0] is False
    assert not named("torch.nn.ReLU").weights


def test_the_place_of_inplace_is_known():
    assert named("torch.nn.LeakyReLU").options.index("inplace") == 1
    assert "inplace" not in named("torch.nn.MaxPool2d").options


def is_saved(tensor, result):
    total = result.sum()
    torch.autograd.graph.increment_version(tensor)  # all that a write means to autograd
    try:
        total.backward()
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error)
    return False


def leaf(*shape):
    return torch.rand(*shape, requires_grad=True)


USUAL_CALLS = {
    "matmul": (torch.matmul, lambda: (leaf(3, 3), leaf(3, 3))),
    "norm": (torch.norm, lambda: (leaf(3, 3),)),
    "CrossEntropyLoss": (nn.CrossEntropyLoss(), lambda: (leaf(2, 3), torch.tensor([0, 1]))),
    "conv1d": (F.conv1d, lambda: (leaf(1, 1, 3), leaf(1, 1, 2))),
    "conv2d": (F.conv2d, lambda: (leaf(1, 1, 3, 3), leaf(1, 1, 2, 2))),
    "conv3d": (F.conv3d, lambda: (leaf(1, 1, 3, 3, 3), leaf(1, 1, 2, 2, 2))),
}


@pytest.mark.parametrize("name", operations._USUALLY_SAVES)
def test_an_override_holds_for_the_usual_call(name):
    function, arguments = USUAL_CALLS[name]
    for slot in operations._USUALLY_SAVES[name]:
        given = arguments()
        result = function(*given)
        assert is_saved(result if slot == probed.RESULT else given[int(slot)], result)


@pytest.mark.parametrize("name", ["detach", "item", "tolist"])
def test_a_cut_keeps_the_numbers_and_drops_the_graph(name):
    source = leaf(1) * 2
    result = getattr(source, name)()
    assert effect_of(operations.method(name)) in (Effect.DETACH, Effect.COPY)
    assert not getattr(result, "requires_grad", False)
    assert torch.as_tensor(result).sum() == source.sum()


@pytest.mark.parametrize("name", sorted(operations.TENSOR_FACTS))
def test_facts_are_no_tensors_or_methods(name):
    fact = getattr(leaf(2), name)
    assert not torch.is_tensor(fact) and not callable(fact)


@pytest.mark.parametrize("name", ["F.leaky_relu", "torch.nn.LeakyReLU", "leaky_relu_"])
def test_spellings_share_a_key(name):
    assert operations.normalised(name) == "leakyrelu"
