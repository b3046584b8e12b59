"""The tables of `_autograd/operations.py` say what PyTorch does."""

import pytest
import torch
from autograd.calls import CALLS, TUPLE_CALLS, call
from torch import nn

from gradfix._torch import operations
from gradfix._torch.operations import Effect, effect_of, has_weights, normalised

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

EFFECTS = tuple(Effect.__members__.values())
SAVES_NOTHING = (Effect.VIEW, Effect.PLAIN)
NO_GRAPH = (Effect.DETACH, Effect.COPY, Effect.FRESH, Effect.NUMBER)
GRAPH = tuple(effect for effect in EFFECTS if effect not in NO_GRAPH)
# These give back their input, or a view of it, when there is nothing to do. A write to the result
# then reaches the input, but gradfix cannot know, and must not report a fault on a guess.
MAY_SHARE = {"reshape", "reshapeas", "flatten", "contiguous", "float", "typeas", "cpu", "pos"}
MAY_SHARE |= {"astensor", "asarray", "floattensor"}


def each(*effects):
    return pytest.mark.parametrize("name", [name for name in CALLS if effect_of(name) in effects])


def raises(result, words):
    try:
        result.sum().backward()
    except RuntimeError as error:
        assert words in str(error)
        return True
    return False


def is_saved(tensor, result):
    total = result.sum()
    torch.autograd.graph.increment_version(tensor)  # all that a write means to autograd
    return raises(total, "modified by an inplace operation")


def test_every_entry_has_a_call():
    assert set(operations._EFFECTS) == set(CALLS)


def test_no_name_has_two_effects():
    names = [name for names in operations._TABLE.values() for name in names.split()]
    assert sorted(names) == sorted(set(names))


@each(*EFFECTS)
def test_whether_the_result_needs_grad(name):
    _, result = call(name)
    if name == "unique":  # it has a node, which no gradient can pass
        assert effect_of(name) in NO_GRAPH and raises(result, "not implemented")
    else:
        assert getattr(result, "requires_grad", False) == (effect_of(name) in GRAPH)


@each(*GRAPH)
def test_whether_a_second_backward_raises(name):
    _, result = call(name)
    result.sum().backward()
    assert raises(result, "a second time") == (effect_of(name) not in SAVES_NOTHING)


@each(*(effect for effect in GRAPH if effect is not Effect.SAVES_OTHER))
def test_which_writes_raise(name):
    effect = effect_of(name)
    input_saved, output_saved = is_saved(*call(name)), is_saved(*[call(name)[1]] * 2)
    assert input_saved == (effect in (Effect.SAVES_INPUT, Effect.SAVES_BOTH))
    assert output_saved == (effect in (Effect.SAVES_OUTPUT, Effect.SAVES_BOTH))


@pytest.mark.parametrize("product", [torch.mul, torch.matmul, torch.mm, nn.functional.linear])
@pytest.mark.parametrize("other_needs_grad", [False, True])
def test_a_factor_is_saved_for_the_other_s_gradient(product, other_needs_grad):
    x = torch.ones(2, 2, requires_grad=True)
    y = torch.ones(2, 2, requires_grad=other_needs_grad)
    assert effect_of(product.__name__) is Effect.PRODUCT
    assert is_saved(y, product(x, y))
    assert is_saved(x, product(x, y)) == other_needs_grad


@each(*(effect for effect in EFFECTS if effect is not Effect.NUMBER))
def test_whether_memory_is_shared(name):
    x, result = call(name)
    shares = torch.is_tensor(result) and (
        result.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    )
    assert shares == (effect_of(name) in (Effect.VIEW, Effect.DETACH) or name in MAY_SHARE)


@each(Effect.NUMBER, Effect.FRESH)
def test_whether_the_result_is_a_tensor(name):
    assert torch.is_tensor(call(name)[1]) == (effect_of(name) is Effect.FRESH)


@pytest.mark.parametrize("name", sorted(operations.SEQUENCE_MAKERS))
def test_sequence_makers_give_tuples(name):
    result = eval((CALLS | TUPLE_CALLS)[name], {"x": torch.rand(4, 4), "torch": torch})
    assert isinstance(result, tuple)
    assert hasattr(result, "n_fields") == (name in operations.NAMED_TUPLE_MAKERS)


@pytest.mark.parametrize("name", sorted(operations.TENSOR_FACTS))
def test_facts_are_no_tensors_or_methods(name):
    fact = getattr(torch.ones(2, requires_grad=True), name)
    assert not torch.is_tensor(fact) and not callable(fact)


@pytest.mark.parametrize("name", ["F.leaky_relu", "torch.nn.LeakyReLU", "leaky_relu_"])
def test_spellings_share_an_entry(name):
    assert normalised(name) == "leakyrelu"


LAYERS = {
    "Linear": (2, 2),
    "Bilinear": (2, 2, 2),
    "Conv2d": (2, 2, 1),
    "ConvTranspose1d": (2, 2, 1),
    "BatchNorm1d": (2,),
    "SyncBatchNorm": (2,),
    "InstanceNorm2d": (2,),
    "LayerNorm": (2,),
    "GroupNorm": (1, 2),
    "RMSNorm": (2,),
    "LocalResponseNorm": (2,),
    "Embedding": (2, 2),
    "EmbeddingBag": (2, 2),
    "LSTM": (2, 2),
    "GRUCell": (2, 2),
    "RNN": (2, 2),
    "MultiheadAttention": (2, 1),
    "TransformerEncoderLayer": (2, 1),
    "MaxPool2d": (2,),
    "PixelShuffle": (2,),
    **dict.fromkeys(["PReLU", "ReLU", "Dropout", "Flatten", "UpsamplingBilinear2d"], ()),
    **dict.fromkeys(["MSELoss", "CosineEmbeddingLoss", "HingeEmbeddingLoss"], ()),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_which_layers_have_weights(layer):
    assert has_weights(layer) == bool(list(getattr(nn, layer)(*LAYERS[layer]).parameters()))
