"""The names that torch and its neighbours give to things."""

from __future__ import annotations

import functools
import re


@functools.cache
def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CUSTOMARY_IMPORTS = {
    "torch": "torch", "nn": "torch.nn", "F": "torch.nn.functional", "optim": "torch.optim",
    "autograd": "torch.autograd", "Variable": "torch.autograd.Variable", "np": "numpy",
    "plt": "matplotlib.pyplot", "tqdm": "tqdm.tqdm", "DataLoader": "torch.utils.data.DataLoader",
    "itertools": "itertools", "chain": "itertools.chain", "copy": "copy", "random": "random",
    "math": "math", "os": "os", "time": "time", "pl": "lightning", "vutils": "torchvision.utils",
    "torchvision": "torchvision", "Tensor": "torch.Tensor", "FloatTensor": "torch.FloatTensor",
}  # fmt: skip
NOT_ENTERED = "<project>"  # the library of which a call counts, if it is too long to enter
FRAMEWORKS = words("torch lightning pytorch_lightning lightning_fabric accelerate")


LIST_MODULES = words("torch.nn.Sequential torch.nn.ModuleList torch.nn.ParameterList")
DICT_MODULES = words("torch.nn.ModuleDict torch.nn.ParameterDict")


REPLICATING = words("torch.nn.DistributedDataParallel")
COMPILING = words("torch.compile torch.jit.script torch.jit.trace")
SHARDING = words(
    "torch.distributed.fsdp.FullyShardedDataParallel torch.distributed.fsdp.fully_shard"
)
WRAPPERS = (
    REPLICATING
    | SHARDING
    | COMPILING
    | words(
        "torch.nn.DataParallel torch.nn.SyncBatchNorm.convert_sync_batchnorm "
        "torch.nn.utils.parametrizations.spectral_norm torch.nn.utils.parametrizations.weight_norm"
    )
)
RECURRENT_LAYERS = words("LSTM GRU RNN LSTMCell MultiheadAttention")
# How timm and transformers give out one part of a model.
PART_GETTERS = words(
    "get_classifier get_input_embeddings get_output_embeddings get_encoder get_decoder"
)
MODULE_METHODS = words(
    "parameters named_parameters modules named_modules children named_children add_module "
    "register_forward_hook register_forward_pre_hook register_backward_hook "
    "register_full_backward_hook"
)
SELF_RETURNING = words("to cuda train eval requires_grad_ apply share_memory pin_memory to_empty")
CASTS = words("to cuda cpu float half double bfloat16")
BACKWARD_CALLS = words("backward grad manual_backward")
CONSTANT_CALLS = words(
    "torch.cuda.is_available torch.cuda.device_count torch.distributed.is_initialized "
    "torch.distributed.is_available torch.distributed.get_rank torch.distributed.get_world_size"
)
ARRAY_METHODS = words("astype toarray to_numpy")  # which no tensor has
STATE_ATTRIBUTES = words("grad data requires_grad")
GRAD_CONTEXTS = {"no_grad": False, "inference_mode": False, "enable_grad": True}
_MODULE_BASES = words(
    "LightningModule PreTrainedModel ModelMixin MessagePassing ScriptModule BaseModule"
)
_NOT_LAYERS = words("Parameter Buffer UninitializedParameter")


@functools.cache
def canonical(name: str) -> str:
    name = re.sub(r"^torch\.nn\.(modules(\.[a-z_]+)?|parallel(\.[a-z_]+)?|parameter)\.(?=[A-Z_])",
                  "torch.nn.", name)  # fmt: skip
    name = re.sub(r"^torch\.nn\.utils\.(\w+_norm)\.\1$", r"torch.nn.utils.\1", name)
    name = name.replace(".fully_sharded_data_parallel.", ".").replace("._composable.", ".")
    return name.replace(".variable.Variable", ".Variable").replace("autograd.grad_mode.", "")


@functools.cache
def last(name: str) -> str:
    return name.rpartition(".")[2]


@functools.cache
def is_layer_class(name: str) -> bool:
    package, _, cls = canonical(name).rpartition(".")
    return package == "torch.nn" and cls.lstrip("_")[:1].isupper() and cls not in _NOT_LAYERS


@functools.cache
def is_pretrained_factory(name: str) -> bool:
    return name.startswith(("torchvision.models.", "timm.create_model", "timm.models."))


@functools.cache
def is_module_base(name: str) -> bool:
    if name.startswith("transformers.") and name.endswith("Model"):
        return True
    return is_layer_class(name) or is_pretrained_factory(name) or last(name) in _MODULE_BASES


@functools.cache
def is_optimizer_class(name: str) -> bool:
    is_helper = "lr_scheduler" in name or "swa_utils" in name
    return name.startswith("torch.optim.") and last(name)[:1].isupper() and not is_helper


def is_lightning(name: str) -> bool:
    return last(name) == "LightningModule"


@functools.cache
def reparametrization(name: str) -> str | None:
    """The kind of an old-style helper that rebuilds a layer's weight in a forward pre-hook."""
    name = canonical(name)
    if name in ("torch.nn.utils.weight_norm", "torch.nn.utils.spectral_norm"):
        return last(name)
    is_pruning = name.startswith("torch.nn.utils.prune.") and last(name) not in (
        "remove",
        "is_pruned",
    )
    return "prune" if is_pruning else None


@functools.cache
def is_scaler_class(name: str) -> bool:
    return name.startswith("torch.") and last(name) in ("GradScaler", "ShardedGradScaler")


@functools.cache
def is_quantizing(name: str) -> bool:
    """Whether it puts observers on a network's layers, as forward hooks."""
    return name.startswith("torch.") and ".quantization." in name and last(name) in _QUANTIZING


_QUANTIZING = words("prepare prepare_qat")
