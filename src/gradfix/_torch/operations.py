"""What each tensor operation does to the graph. `tests/autograd` checks these tables on torch.

A function, a method and a layer share one entry: `F.leaky_relu`, `nn.LeakyReLU` -> `leakyrelu`.
"""

from __future__ import annotations

import functools
import re

from gradfix._interp.tags import Tag, auto
from gradfix._torch.spellings import words


class Effect(Tag):
    VIEW = auto()  # saves nothing, and shares its input's memory
    PLAIN = auto()  # saves nothing
    SAVES_INPUT = auto()
    SAVES_OUTPUT = auto()
    SAVES_BOTH = auto()
    PRODUCT = auto()  # saves each factor for the sake of the other's gradient
    SAVES_OTHER = auto()  # saves something of its own, such as a mask
    DETACH = auto()  # no graph, and shares its input's memory
    COPY = auto()  # no graph, same numbers
    FRESH = auto()  # no graph
    NUMBER = auto()  # no tensor
    UNSURE = auto()  # part of the graph; may save


_TABLE = {
    Effect.VIEW: "view viewas t transpose permute squeeze unsqueeze expand expandas narrow select "
    "split chunk unbind tensorsplit unflatten movedim swapaxes identity broadcastto",
    Effect.PLAIN: "add sub subtract rsub neg pos sum mean reshape reshapeas flatten repeat clone "
    "contiguous float double half bfloat16 type typeas to cpu cat concat concatenate stack hstack "
    "vstack flip cumsum roll round floor ceil sign bernoulli normal astensor asarray tile "
    "floattensor doubletensor halftensor triu tril copy",
    Effect.SAVES_INPUT: "pow square log log2 log10 log1p abs clamp clip clampmin clampmax sin cos "
    "cosh sinh leakyrelu gelu silu mish softplus elu selu hardtanh relu6 hardswish logsigmoid var "
    "maxpool avgpool adaptivemaxpool layernorm batchnorm groupnorm instancenorm normalize glu "
    "bceloss binarycrossentropy bcewithlogitsloss binarycrossentropywithlogits mseloss "
    "smoothl1loss huberloss maximum minimum conv convtranspose gather",
    Effect.SAVES_OUTPUT: "exp relu tanh sigmoid softmax logsoftmax sqrt rsqrt reciprocal tan expm1",
    Effect.SAVES_BOTH: "norm std logsumexp prod amax amin",
    Effect.PRODUCT: "mul multiply matmul mm bmm mv dot linear",
    Effect.SAVES_OTHER: "truediv div divide where max min topk sort embedding crossentropy "
    "crossentropyloss nllloss kldiv kldivloss l1loss cdist maskedfill indexselect "
    "cosinesimilarity logprob entropy einsum",
    Effect.DETACH: "detach data numpy variable parameter",
    Effect.COPY: "item tolist tensor newtensor",
    Effect.FRESH: "long int bool byte short argmax argmin argsort nonzero eq ne gt ge lt le all "
    "any isnan isinf isfinite zeros ones empty full rand randn randint randperm arange linspace "
    "eye zeroslike oneslike emptylike fulllike randlike randnlike randintlike newzeros newones "
    "newempty newfull fromnumpy onehot multinomial longtensor inttensor bytetensor booltensor "
    "and or xor invert unique compare",
    Effect.NUMBER: "size dim ndimension numel nelement len format istensor allclose equal "
    "iscontiguous elementsize stride getdevice manualseed isgradenabled",
}
_EFFECTS = {name: effect for effect, names in _TABLE.items() for name in names.split()}

TENSOR_FACTS = words("shape dtype device ndim is_cuda is_leaf grad_fn requires_grad layout")
RANDOM_DRAWS = words(
    "rand randn randlike randnlike randint normal uniform standardnormal multinomial bernoulli"
)
OVERWRITES = words("fill zero copy normal uniform random bernoulli exponential resize resizeas")
NAMED_TUPLE_MAKERS = words(
    "max min median topk sort mode kthvalue cummax cummin aminmax eig eigh svd qr slogdet lstsq"
)
SEQUENCE_MAKERS = NAMED_TUPLE_MAKERS | words(
    "split chunk unbind tensorsplit stdmean varmean meshgrid broadcasttensors"
)
SIZE_ONLY = words("viewas expandas reshapeas typeas to type view reshape expand repeat")
# Steps from single losses to their total.
COMBINING = words("add sub neg mul truediv div mean sum stack scale float to tensor variable")
_WEIGHTED = re.compile(
    r"Linear|Conv|BatchNorm|LayerNorm|GroupNorm|RMSNorm|Embedding(Bag)?$|LSTM|GRU|RNN|PReLU|"
    r"Attention|Transformer|Bilinear$"
)


@functools.cache
def normalised(name: str) -> str:
    return re.sub(r"_|[123]d$", "", name.rpartition(".")[2]).lower()


@functools.cache
def effect_of(name: str) -> Effect | None:
    return _EFFECTS.get(normalised(name))


@functools.cache
def has_weights(layer: str) -> bool:
    return _WEIGHTED.search(layer) is not None and not layer.startswith("Upsampling")
