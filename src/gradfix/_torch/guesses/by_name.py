"""What people's names suggest. Consulted only for things whose making cannot be seen."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Sequence

from gradfix._interp import syntax
from gradfix._interp.values import Const, Kind, Term, Value
from gradfix._torch.spellings import words

_NETWORKS = words(
    "net network model module g d gen generator dis disc discriminator critic encoder decoder "
    "actor policy classifier backbone rnn lstm gru cnn mlp unet vae autoencoder student"
)
_NOT_NETWORKS = words("loss criterion loader optimizer opt optim scheduler data path name dir step")
_OPTIMIZERS = words("optimizer optimiser optimizers optim optims opt opts opti optimzer solver")
_FILLERS = _OPTIMIZERS | words("net network model module self")
_SETTINGS = words("opt opts args arg cfg config conf hparams hp hps options flags settings")
_NUMBERS = words(
    "lambda lambd lamb lam lmbda weight alpha beta gamma eps epsilon coef coeff factor rate lr tau "
    "temperature size num n dim step steps epoch ratio margin w index idx i device scale clip "
    "decay category shape batchsize"
)
_DATA = words(
    "real label labels target targets batch data loader dataloader dataset trainloader image "
    "images img imgs y valid ones zeros mask noise z reward rewards done dones true gt"
)
_DATA_SETS = words("x data dataset sequences series table df train training raw")
_MADE = words("loss losses fake pred gen generated out feat features logits")
_REPORTING = re.compile(
    r"print|format|log|writ|save|plot|show|display|scalar|summary|report|postfix|description|"
    r"info|debug|warn|grid|visual|meter|accuracy|metric|^(str|repr|float|int|round|isinstance|type)$"
)
_TRAINING = re.compile(
    r"step|update|grad|train|optim|fit|learn|backward|zero|reset|clear|apply|sgd|adam|descen"
)
_CUTTING = re.compile(r"detach|repackage|numpy|to_np|to_data|no_grad|stop_grad", re.IGNORECASE)
_FREEZING = re.compile(r"requires?_?grad|freeze|toggle_grad|set_grad|trainable", re.IGNORECASE)


@functools.cache
def tokens(name: str) -> tuple[str, ...]:
    return tuple(t.lower() for t in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name))


def name_of(value: Value | None) -> str:
    """The last name by which an unknown thing was reached."""
    if not isinstance(value, Term):
        return ""
    term = value.origin
    if term.kind is Kind.IMPORT:
        return term.name.rpartition(".")[2]
    if term.kind in (Kind.FREE, Kind.FOREIGN, Kind.ATTRIBUTE):
        return name_of(term.receiver) if term.name == "module" and term.receiver else term.name
    if term.kind is Kind.ITEM and isinstance(term.args[0], Const):
        key = term.args[0].value
        return key if isinstance(key, str) else f"{name_of(term.receiver)}_{key}"
    writes = term.by.writes
    target = writes[0].target if len(writes) == 1 and writes[0].value is term else None
    return getattr(target, "attr", "") or getattr(target, "id", "")


def unpacked_name(term: Term) -> str:
    """`b` for the second result in `a, b = f()`."""
    writes = term.by.writes if term.kind is Kind.ITEM and isinstance(term.node, ast.Tuple) else ()
    return next((syntax.last_name(b.target) for b in writes if b.value is term and b.target), "")


def receiver_as_written(call: ast.AST) -> str:
    """For a method whose receiver has no name of its own, being one of several values."""
    receiver = getattr(getattr(call, "func", None), "value", None)
    return syntax.last_name(receiver) if isinstance(receiver, ast.expr) else ""


def _mentions(name: str, vocabulary: frozenset[str]) -> bool:
    parts = tokens(name)
    singular = (part[:-1] for part in parts if len(part) > 3 and part.endswith("s"))
    return not vocabulary.isdisjoint((*parts, *singular))


@functools.cache
def is_network(name: str) -> bool:
    ends_in_net = name.lower().endswith("net")
    return (ends_in_net or _mentions(name, _NETWORKS)) and not _mentions(name, _NOT_NETWORKS)


@functools.cache
def is_optimizer(name: str) -> bool:
    return _mentions(name, _OPTIMIZERS) and "sched" not in name.lower()


def is_settings(name: str) -> bool:
    return name.lower().strip("_") in _SETTINGS


@functools.cache
def is_number(name: str) -> bool:
    return _mentions(name, _NUMBERS) and not _mentions(name, words("loss losses"))


@functools.cache
def is_data(name: str) -> bool:
    is_made = _mentions(name, _MADE)
    is_label = tokens(name)[-1:] in (("label",), ("labels",)) and "pseudo" not in name
    return is_label or ((_mentions(name, _DATA) or name.lower().endswith("loader")) and not is_made)


def takes_data_set(function: str, parameters: Sequence[str], name: str) -> bool:
    """As `X` does in an estimator's `fit(self, X, y)`."""
    is_first = list(parameters[:2]) == ["self", name]
    return "fit" in tokens(function) and is_first and _DATA_SETS.issuperset(tokens(name))


@functools.cache
def only_reports(name: str) -> bool:
    return _REPORTING.search(name.lower()) is not None and "logit" not in name.lower()


@functools.cache
def may_cut(name: str) -> bool:
    return _CUTTING.search(name) is not None


def may_switch_off(context: str) -> bool:
    """As peft's `disable_adapter` does: what runs inside may then have nothing to train."""
    return _mentions(context, words("disable frozen freeze inference"))


def is_kept_fixed(name: str) -> bool:
    """Of random numbers. This only ever keeps a statement where it is."""
    return _mentions(name, words("fixed fix const constant static ref reference"))


def may_clear(name: str) -> bool:
    return "grad" in name.lower() and _mentions(name, words("zero reset clear"))


@functools.cache
def may_freeze(name: str) -> bool:
    return _FREEZING.search(name) is not None


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return short[0] == long[0] and all(letter in letters for letter in short)


def partners(optimizer: str, networks: Sequence[str]) -> list[int]:
    """Which of these networks an optimizer of this name is for, as `optD_img` for `netD_image`."""
    wanted = [token for token in tokens(optimizer) if token not in _FILLERS]
    scores = []
    for network in networks:
        offered = [token for token in tokens(network) if token not in _FILLERS]
        matches = sum(
            2
            if want in offered
            else any(_abbreviates(want, o) or _abbreviates(o, want) for o in offered)
            for want in wanted
        )
        is_plain_pair = not wanted and not offered
        scores.append((matches + is_plain_pair, -len(offered)))
    best = max(scores, default=(0, 0))
    return [index for index, score in enumerate(scores) if score == best and best[0]]


def may_set_up(method: str) -> bool:
    later = ("test", "eval", "valid", "predict", "infer", "save", "load", "resume")
    return not method.lstrip("_").startswith(later)


def is_launcher(name: str) -> bool:
    return _mentions(name, words("accelerator accel fabric"))


def is_scaler(name: str) -> bool:
    return "scaler" in name.lower()


def is_generated(name: str) -> bool:
    return name.lower().startswith(("fake", "gen", "synth"))


def is_parameter_list(name: str) -> bool:
    return "param" in name


def reverses_gradients(name: str) -> bool:
    return "rever" in name.lower() or name.lower() == "grl"


def thaws(name: str) -> bool | None:
    """For a helper that may freeze; None if its name does not say which way."""
    return "unfreeze" in name.lower() if "freeze" in name.lower() else None


def steps(name: str) -> bool:
    return "step" in name.lower()


def updates(name: str) -> bool:
    return steps(name) or "update" in name.lower()


def may_train(name: str) -> bool:
    """Whether a function that is given a network might use or clear its gradients."""
    return not name or _TRAINING.search(name.lower()) is not None


def is_tokenizer(name: str) -> bool:
    return "tokenizer" in name.lower()


def is_loss(name: str) -> bool:
    return _mentions(name, words("loss cost"))


def is_no_weight(name: str) -> bool:
    """Of a tensor that asks for gradients out of habit, or so that a checkpoint builds a graph."""
    return _mentions(name, words("dummy hidden state h c h0 c0 hx cx one zero noise input mask"))


def is_no_optimizer(name: str) -> bool:
    """Among the things that have a `step` or an `update`."""
    others = ("sched", "scaler", "bar", "env", "prof", "ema", "lr", "accel")
    return any(word in name.lower() for word in others)


def may_bring_graph(name: str) -> bool:
    return not (is_data(name) or is_number(name) or is_settings(name))


def is_initialiser(name: str) -> bool:
    return "init" in name
