"""Probes the layers of `torch.nn`."""

import inspect
import re
from collections import defaultdict
from contextlib import suppress

import torch
from probe.extras import LAYERS, evaluated
from probe.observing import is_cast, observations, summary, tensors_in
from probe.operators import is_ordinary, parameters_of, sample_of
from torch import nn
from torch.testing._internal.common_modules import module_db

_SAMPLES = 12
_LATER_LAYER = re.compile(r"_l[1-9]|_reverse|layers\.[1-9]")  # of a stack: it is like the first


def _uses():
    """For each class: how to make it, and how to call it."""
    uses = defaultdict(list)
    for entry in module_db:
        if getattr(nn, entry.module_cls.__name__, None) is entry.module_cls:
            torch.manual_seed(0)
            samples = entry.module_inputs_func(entry, "cpu", torch.float32, False, True)
            for sample in (s for s in samples if s.forward_input):
                made, call = sample.constructor_input, sample.forward_input
                if is_ordinary(call.args, call.kwargs) and not made.kwargs.get("inplace"):
                    uses[entry.module_cls].append((made.args, made.kwargs, call.args, call.kwargs))
    for (made, call), names in LAYERS.items():
        for name in names.split():
            uses[getattr(nn, name)].insert(0, (evaluated(made), {}, evaluated(call), {}))
    return uses


def _options(cls):
    """The constructor's parameters. Those of the recurrent layers hide behind `*args`."""
    is_recurrent = issubclass(cls, nn.RNNBase)
    listed = list(inspect.signature(nn.RNNBase if is_recurrent else cls).parameters.values())
    if is_recurrent:
        nonlinearity = [inspect.Parameter("nonlinearity", 1)] if cls is nn.RNN else []
        return [*listed[1:4], *nonlinearity, *listed[4:]]
    return listed


def _weights(cls, options, made, has_weights):
    """The names of all that it may have, and the switches without which some are missing."""
    needed = {p.name: made[p.name] for p in options if p.name in made and p.default is p.empty}
    switches = {p.name: p.default for p in options if isinstance(p.default, bool)}

    def names(**flags):
        return [name for name, _ in cls(**needed, **flags).named_parameters()]

    on = {name: True for name in switches if name.endswith(("bias", "affine"))}
    every = [n for n in (names(**on) if on or has_weights else ()) if not _LATER_LAYER.search(n)]
    lost = {name: sorted(set(every) - set(names(**on | {name: False}))) for name in on}
    return every, {name: [switches[name], missing] for name, missing in lost.items() if missing}


def _facts(cls, uses):
    seen, working = [], []
    names, options = parameters_of(cls.forward)[1:], _options(cls)
    for made, settings, arguments, keywords in uses[:: 1 + len(uses) // _SAMPLES]:
        with suppress(Exception):  # some samples need a GPU
            layer = cls(*made, **settings)
            layer(*arguments, **keywords)  # a lazy layer makes its weights
            sample = sample_of(layer, arguments, keywords, names)
            sample.weights = {
                n: w
                for n, w in layer.requires_grad_(False).named_parameters()
                if not _LATER_LAYER.search(n)
            }
            seen += list(observations(sample))
            working.append(
                (sample, dict(zip((p.name for p in options), made, strict=False)) | settings)
            )
    sample, made = working[0]
    weights, switches = _weights(cls, options, made, bool(sample.weights))
    forms = summary(seen)
    result = (
        sample.function.eval()(*sample.arguments.values()) if len(sample.arguments) == 1 else None
    )
    facts = {
        "forms": forms,
        "parameters": names[:4],
        "options": [p.name for p in options if p.name not in ("device", "dtype", "args", "kwargs")],
        "weights": weights,
        "switches": switches,
        "is_cast": is_cast(sample),
        "is_idle_in_eval": any(p.name == "p" for p in options)
        and any(t is sample.arguments["0"] for t in tensors_in(result)),
    }
    return {key: value for key, value in facts.items() if value}


def probe_layers():
    uses = _uses()
    ordered = sorted(uses, key=lambda cls: cls.__name__)
    return {f"torch.nn.{cls.__name__}": _facts(cls, uses[cls]) for cls in ordered}
