"""Libraries that take no part in training: they make plain data, or only read numbers."""

from __future__ import annotations

import functools
import sys

from gradfix._torch.spellings import words

# These, and the objects that they make, turn a tensor into numbers or text and keep no graph.
_READERS = words(
    "argparse csv datetime gc glob io json logging math os pathlib pickle pprint re shutil string "
    "subprocess sys tempfile time warnings numpy scipy pandas matplotlib seaborn PIL cv2 skimage "
    "sklearn imageio yaml toml h5py librosa soundfile gym gymnasium tqdm wandb tensorboard "
    "tensorboardX visdom mlflow loguru comet_ml neptune clearml aim swanlab trackio dvclive "
    "rich termcolor tabulate prettytable packaging huggingface_hub "
    "lightning.pytorch.loggers lightning.fabric.loggers pytorch_lightning.loggers "
    "torch.save torch.device torch.cuda torch.backends torch.profiler torch.testing torch.nn.init "
    "torch.optim.lr_scheduler torch.utils.tensorboard torch.autograd.profiler torchvision.utils "
    "torch.distributed.all_reduce torch.distributed.all_gather torch.distributed.broadcast "
    "torch.distributed.reduce torch.distributed.barrier"
) | {
    f"builtins.{name}"
    for name in words(
        "print open str repr ascii format bytes input type id hash dir isinstance issubclass "
        "hasattr callable any all slice"
    )
}
_EXCEPTIONS = words(
    # These apply Python's operators to a list's items, or box them, so that tensors stay tensors.
    "math.prod math.sumprod numpy.vectorize numpy.frompyfunc "
    # These may give a network.
    "pickle.load pickle.loads mlflow.pytorch.load_model"
)
_COMBINING = words("sum prod array asarray")  # of NumPy, when given a list
# What these make from plain data is plain data. They may keep a tensor, or give it back.
_DATA_SOURCES = (frozenset(sys.stdlib_module_names) - {"functools", "operator"}) | words(
    "torch torchvision.datasets torchvision.io torchvision.transforms torchaudio.datasets "
    "safetensors omegaconf easydict click typer absl"
)
_RUNNING_CODE = words(
    "builtins.eval builtins.exec builtins.__import__ importlib runpy pydoc.locate "
    "pkgutil.resolve_name hydra.utils"
)
# A progress bar is taken for what it iterates, so its methods are called on that.
PROGRESS_METHODS = words(
    "set_description set_description_str set_postfix set_postfix_str refresh write close"
)
# Decorators that only pass the command line to a function, or check the types of its arguments.
_MAINS = words("hydra.main beartype.beartype typeguard.typechecked")


def _is_within(name: str, listed: frozenset[str]) -> bool:
    parts = name.split(".")
    return any(".".join(parts[:end]) in listed for end in range(1, len(parts) + 1))


@functools.cache
def only_reads(name: str, *, is_given_list: bool = False) -> bool:
    if is_given_list and name.startswith("numpy.") and name.rpartition(".")[2] in _COMBINING:
        return False
    return _is_within(name, _READERS) and name not in _EXCEPTIONS and not name.endswith("Tensor")


@functools.cache
def makes_data(name: str) -> bool:
    """Whether its result has no graph, as long as it is given none."""
    is_listed = _is_within(name, _DATA_SOURCES | _READERS | _MAINS)
    return is_listed and not _is_within(name, _RUNNING_CODE)


@functools.cache
def hands_on(name: str) -> bool:
    """Whether it is sure to run no network and no backward pass, whatever it is given."""
    is_torch = name.startswith("torch.") and not name.startswith("torch.utils.data")
    return makes_data(name) and not is_torch and not name.startswith(("builtins.", "torchvision."))


def loads_code(name: str) -> bool:
    return _is_within(name, _RUNNING_CODE)
