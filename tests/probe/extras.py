"""Samples for what torch's own tests leave out, as arguments in source form.

`x` and `y` are 4 by 4 floats, `images` is 2 by 4 by 4 by 4, and `i` holds four indices.
"""

import numpy as np
import torch

FUNCTIONS = {
    "x": "Tensor.cpu Tensor.detach Tensor.dim Tensor.ndimension Tensor.numel Tensor.nelement "
    "Tensor.size Tensor.stride Tensor.tolist Tensor.element_size Tensor.data_ptr Tensor.relu "
    "Tensor.get_device Tensor.is_contiguous Tensor.is_floating_point Tensor.is_complex detach relu "
    "sgn Tensor.sgn pdist "
    "selu celu numel is_tensor is_floating_point is_complex as_tensor asarray tensor Tensor "
    "FloatTensor slogdet Tensor.slogdet poisson nn.functional.gumbel_softmax "
    "nn.functional.dropout1d "
    "nn.functional.tanh nn.functional.sigmoid autograd.Variable Tensor.to_dense",
    "x, 1": "nn.functional.softmax nn.functional.log_softmax",
    "x.detach().to_sparse(), y": "sparse.mm spmm",
    "x, x.detach().to_sparse(), y": "sparse.addmm",
    "images[0], 2": "avg_pool1d max_pool1d adaptive_avg_pool1d",
    "images, 2": "max_pool2d pixel_shuffle pixel_unshuffle",
    "images[0], 2, 2": "nn.functional.lp_pool1d",
    "x, y": "Tensor.type_as Tensor.new_tensor cosine_similarity pairwise_distance",
    "x, y > 0.5, y": "Tensor.where",
    "y > 0.5, x, y": "where",
    "'ab,bc->ac', x, y": "einsum",
    "i, x": "nn.functional.embedding",
    "x, torch.float64": "Tensor.type",
    "x, 2": "Tensor.new",
    "x, 0.5, True": "dropout",
    "x, 0.2, 0.8": "clamp clip Tensor.clamp Tensor.clip",
    "x.double()": "DoubleTensor",
    "x.half()": "HalfTensor",
    "[1, 2]": "LongTensor IntTensor ShortTensor CharTensor ByteTensor BoolTensor",
    "4": "rand randperm hann_window hamming_window",
    "np.ones(4)": "from_numpy",
    "[x, y]": "nn.utils.parameters_to_vector nn.utils.rnn.pad_sequence",
    "images, 2, 2": "nn.functional.lp_pool2d",
    "images, (8, 8)": "nn.functional.upsample",
    "images[:, 0], (2, 2), 2, 1, 1, 2": "nn.functional.fold",
    "images[:, 0, :2, :3], (2, 4, 4, 4)": "nn.functional.affine_grid",
}
# By the arguments of the constructor, and then those of the call.
LAYERS = {
    ("", "x"): "Dropout Dropout1d AlphaDropout Identity Hardsigmoid RReLU",
    ("", "images"): "Dropout2d Dropout3d FeatureAlphaDropout Flatten LazyBatchNorm2d "
    "LazyInstanceNorm2d",
    ("", "images[0]"): "LazyBatchNorm1d LazyInstanceNorm1d",
    ("", "images[None]"): "LazyBatchNorm3d LazyInstanceNorm3d",
    ("2, 2", "images"): "FractionalMaxPool2d FractionalMaxPool3d",
    ("", "x, y"): "CosineSimilarity PairwiseDistance",
    ("", "x, y, x * y"): "TripletMarginLoss TripletMarginWithDistanceLoss",
    ("2", "images"): "ChannelShuffle PixelShuffle PixelUnshuffle Unfold",
    ("4", "x"): "LazyLinear SyncBatchNorm",
    ("4, 4", "i[None]"): "EmbeddingBag",
    ("1, (2, 2)", "x"): "Unflatten",
    ("(2, 2), 2, 1, 1, 2", "images[:, 0]"): "Fold",
    ("8", "images"): "Upsample UpsamplingBilinear2d UpsamplingNearest2d",
    ("2", "images, torch.zeros(2, 4, 4, 4).long()"): "MaxUnpool2d",
    ("torch.nn.TransformerDecoderLayer(4, 2, 8), 2", "x, y"): "TransformerDecoder",
}


def evaluated(arguments):
    torch.manual_seed(0)
    names = {"x": torch.rand(4, 4), "y": torch.rand(4, 4), "images": torch.rand(2, 4, 4, 4)}
    return tuple(eval(f"[{arguments}]", {"torch": torch, "np": np, "i": torch.arange(4), **names}))


def spelled_samples(table):
    return {
        f"torch.{name}": [(evaluated(arguments), {})]
        for arguments, names in table.items()
        for name in names.split()
    }
