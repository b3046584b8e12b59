"""Probes torch's functions and tensor methods, on the samples of torch's own tests."""

import inspect
import itertools
import operator
from collections import defaultdict
from contextlib import suppress

import torch
from probe.extras import FUNCTIONS, spelled_samples
from probe.observing import Sample, is_cast, observations, summary, tensors_in
from torch.testing._internal.common_methods_invocations import op_db

_SAMPLES = 24
_STAND_INS = torch.overrides.get_testing_overrides()  # with the signatures that built-ins lack


def resolved(name):
    try:
        return operator.attrgetter(name.removeprefix("torch."))(torch)
    except AttributeError:
        return None


def parameters_of(function):
    for holder in (function, _STAND_INS.get(function)):
        with suppress(TypeError, ValueError):
            listed = inspect.signature(holder).parameters.values()
            if names := [p.name for p in listed if p.kind is p.POSITIONAL_OR_KEYWORD]:
                return names
    return []


def sample_of(function, arguments, keywords, names):
    slots = {key: str(names.index(key)) if key in names else key for key in keywords}
    given = {str(at): value for at, value in enumerate(arguments)}
    given |= {slots[key]: value for key, value in keywords.items()}
    return Sample(function, given, {slot: key for key, slot in slots.items()})


def is_ordinary(arguments, keywords):
    """Torch takes short cuts for tensors of one element or none, and these options are modelled."""
    tensors = tensors_in([*arguments, *keywords.values()])
    if not all(t.numel() and t.layout == torch.strided for t in tensors):
        return False
    is_special = (
        keywords.get("inplace") or keywords.get("training") is False or keywords.get("p") == 0
    )
    return not is_special and all(t.numel() > 1 for t in tensors[:1])


def _calls(entry):
    """A spread of its samples, and those again with plain numbers for all tensors but the first."""
    supported = entry.supported_dtypes("cpu")
    kind = next((d for d in (torch.float32, torch.int64, torch.cfloat) if d in supported), None)
    torch.manual_seed(0)
    samples = itertools.islice(entry.sample_inputs("cpu", kind) if kind else (), 10 * _SAMPLES)
    every = [((s.input, *s.args), s.kwargs) for s in samples]
    usual = [call for call in every if is_ordinary(*call)] or every
    for arguments, keywords in usual[:: 1 + len(usual) // _SAMPLES]:
        yield arguments, keywords
        if any(map(torch.is_tensor, arguments[1:2])):
            numbers = [0.5 if torch.is_tensor(value) else value for value in arguments[1:]]
            yield (arguments[0], *numbers), keywords


def _spellings(entry):
    for name in (entry.name, *(alias.name for alias in entry.aliases)):
        if not name.startswith(("_", "torch.")) or name.startswith("__r"):
            yield from (
                n for n in (f"torch.{name}", f"torch.Tensor.{name}") if callable(resolved(n))
            )


def probe_operators():
    calls = defaultdict(list, spelled_samples(FUNCTIONS))
    for entry in op_db:
        spellings = set(_spellings(entry))
        made = list(_calls(entry)) if spellings else []
        for name in spellings:
            calls[name] += made
    return {name: facts for name in sorted(calls) if (facts := _facts(name, calls[name]))}


def _facts(name, calls):
    function = resolved(name)
    names = parameters_of(resolved(name.replace("Tensor.", "")) or function)
    seen, working = [], []
    for arguments, keywords in calls:
        sample = sample_of(function, arguments, keywords, names)
        with suppress(Exception):  # a sample may not suit this spelling, or a number in its place
            seen += list(observations(sample))
            working += [sample] if seen else []
    if not seen:
        return None
    facts = {"forms": summary(seen)}
    slots = [int(slot) for o in seen for slot in o.present if slot.isdigit()]
    slots += [names.index(option) for option in ("inplace", "training") if option in names]
    if slots and names:
        facts["parameters"] = names[: max(slots) + 1]
    if is_cast(working[0]):
        facts["is_cast"] = True
    return facts
