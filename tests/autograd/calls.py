"""One real call for each name in the table of operations.

`x` is a 4 by 4 tensor in (0, 1) with a graph, `y` is like it with none, and `i` holds indices.
"""

import torch
from torch import nn
from torch.nn import functional

from gradfix._torch.operations import normalised

_ARGUMENTS = {
    "": "t squeeze unbind neg sum mean flatten clone contiguous float double half bfloat16 cpu "
    "floor ceil sign bernoulli triu tril square log log2 log10 log1p abs sin cos cosh sinh var exp "
    "relu tanh sigmoid sqrt rsqrt reciprocal tan expm1 norm std prod detach tolist long int bool "
    "byte short argmax argmin argsort nonzero all any isnan isinf isfinite unique size dim "
    "ndimension numel nelement round is_contiguous get_device element_size",
    "y": "view_as expand_as add sub subtract reshape_as type_as maximum minimum mul multiply "
    "matmul mm div divide eq ne gt ge lt le allclose equal",
    "0": "unsqueeze flip cumsum softmax log_softmax logsumexp amax amin max min sort stride",
    "2": "split chunk tensor_split roll pow topk new_zeros new_ones new_empty multinomial",
    "1, 0": "transpose permute select movedim swapaxes",
    "2, 8": "view reshape repeat",
    "(2, 4, 4)": "expand broadcast_to tile",
    "0.5": "clamp clip clamp_min clamp_max",
    "torch.float64": "type to",
}
_FUNCTIONS = {
    "torch.{}([x, y])": "cat concat concatenate stack hstack vstack",
    "torch.{}(x)": "as_tensor FloatTensor tensor zeros_like ones_like empty_like rand_like "
    "randn_like is_tensor",
    "torch.{}(4)": "zeros ones empty rand randn randperm arange eye",
    "torch.{}([1])": "LongTensor IntTensor ByteTensor BoolTensor",
    "torch.{}(x, y)": "rsub normal cdist",
    "F.{}(x)": "leaky_relu gelu silu mish softplus elu selu hardtanh relu6 hardswish logsigmoid "
    "normalize glu",
    "F.{}(x, y)": "binary_cross_entropy binary_cross_entropy_with_logits mse_loss smooth_l1_loss "
    "huber_loss linear l1_loss cosine_similarity",
    "F.{}(x, 2)": "max_pool1d avg_pool1d adaptive_max_pool1d group_norm",
    "F.{}(x, i)": "cross_entropy nll_loss",
    "F.{}(x, y[..., None])": "conv1d conv_transpose1d",
    "nn.{}()(x, y)": "BCELoss BCEWithLogitsLoss KLDivLoss",
    "(x > y).__{}__(y > 0)": "and or xor",
}
_OTHERS = {
    "narrow": "x.narrow(0, 0, 2)",
    "unflatten": "x.unflatten(0, (2, 2))",
    "Identity": "nn.Identity()(x)",
    "pos": "+x",
    "asarray": "torch.asarray(x)",
    "DoubleTensor": "torch.DoubleTensor(x.double())",
    "HalfTensor": "torch.HalfTensor(x.half())",
    "copy": "y.copy_(x)",
    "layer_norm": "F.layer_norm(x, (4,))",
    "batch_norm": "F.batch_norm(x, None, None, training=True)",
    "instance_norm": "F.instance_norm(x[None])",
    "gather": "x.gather(0, i[None])",
    "bmm": "x[None].bmm(y[None])",
    "mv": "x.mv(y[0])",
    "dot": "x[0].dot(y[0])",
    "truediv": "x / y",
    "where": "torch.where(y > 0.5, x, y)",
    "embedding": "F.embedding(i, x)",
    "CrossEntropyLoss": "nn.CrossEntropyLoss()(x, i)",
    "kl_div": "F.kl_div(x, y)",
    "masked_fill": "x.masked_fill(y > 0.5, 0)",
    "index_select": "x.index_select(0, i)",
    "log_prob": "torch.distributions.Categorical(logits=x).log_prob(i)",
    "entropy": "torch.distributions.Categorical(logits=x).entropy()",
    "einsum": "torch.einsum('ab,bc->ac', x, y)",
    "data": "x.data",
    "numpy": "torch.from_numpy(x.numpy(force=True))",
    "Variable": "torch.autograd.Variable(x)",
    "Parameter": "nn.Parameter(x, requires_grad=False)",
    "item": "x[0, 0].item()",
    "new_tensor": "y.new_tensor(x)",
    "full": "torch.full((4,), 1.0)",
    "randint": "torch.randint(3, (4,))",
    "linspace": "torch.linspace(0, 1, 4)",
    "full_like": "torch.full_like(x, 1)",
    "randint_like": "torch.randint_like(x, 3)",
    "new_full": "x.new_full((4,), 1)",
    "from_numpy": "torch.from_numpy(y.numpy())",
    "one_hot": "F.one_hot(i)",
    "invert": "~(x > y)",
    "compare": "x > y",
    "len": "len(x)",
    "format": "format(x)",
    "manual_seed": "torch.manual_seed(0)",
    "is_grad_enabled": "torch.is_grad_enabled()",
}
_SPELLED = {
    **{n: f"x.{n}({arguments})" for arguments, names in _ARGUMENTS.items() for n in names.split()},
    **{n: form.format(n) for form, names in _FUNCTIONS.items() for n in names.split()},
    **_OTHERS,
}
CALLS = {normalised(name): call for name, call in _SPELLED.items()}
# Of these, gradfix knows only that they give several tensors.
TUPLE_CALLS = {
    **{n: f"x.{n}(0)" for n in ("median", "mode", "cummax", "cummin")},
    **{n: f"torch.linalg.{n}(x)" for n in ("eig", "eigh", "svd", "qr", "slogdet")},
    "kthvalue": "x.kthvalue(1)",
    "aminmax": "x.aminmax()",
    "lstsq": "torch.linalg.lstsq(x, x)",
    "stdmean": "torch.std_mean(x)",
    "varmean": "torch.var_mean(x)",
    "meshgrid": "torch.meshgrid(x[0], x[1], indexing='ij')",
    "broadcasttensors": "torch.broadcast_tensors(x, x[0])",
}


def call(name):
    """The input and the result."""
    torch.manual_seed(0)
    x = (torch.rand(4, 4) * 0.8 + 0.1).requires_grad_().clone()  # a clone saves nothing
    names = {"x": x, "y": torch.rand(4, 4), "i": torch.arange(4)}
    result = eval(CALLS[name], {"torch": torch, "nn": nn, "F": functional, **names})
    is_several = isinstance(result, tuple) and isinstance(result[0], torch.Tensor)
    return x, result[0] if is_several else result
