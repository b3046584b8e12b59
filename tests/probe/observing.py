"""Calls one operator or layer on its samples, and notes what autograd does."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from torch.autograd.graph import saved_tensors_hooks

RESULT = "result"


@dataclass
class Sample:
    function: Callable
    arguments: dict  # by slot: a position as text, or the name of a keyword that has none
    keywords: dict = field(default_factory=dict)  # by slot: how to pass it, if not by position
    weights: dict = field(default_factory=dict)  # a layer's, by name


@dataclass
class Observation:
    """One call, in which only the tensors in the slot `tracked` needed a gradient."""

    form: str
    tracked: str
    present: set
    graphs: list  # for each result
    integers: list
    fields: tuple
    keeps: bool  # a second backward pass raises
    saved: set
    is_view: bool


def tensors_in(value):
    if torch.is_tensor(value):
        return [value]
    return (
        [t for item in value for t in tensors_in(item)] if isinstance(value, list | tuple) else []
    )


def _fresh(value, is_tracked):
    if torch.is_tensor(value):
        is_dense = value.layout == torch.strided
        leaf = value.detach().clone(memory_format=torch.contiguous_format if is_dense else None)
        return leaf.requires_grad_(is_tracked and leaf.is_floating_point())
    return type(value)(_fresh(v, is_tracked) for v in value) if tensors_in(value) else value


def _memory(value):
    return {t.untyped_storage().data_ptr() for t in tensors_in(value) if t.layout == torch.strided}


def _call(sample, tracked):
    given = {slot: _fresh(value, slot == tracked) for slot, value in sample.arguments.items()}
    for name, weight in sample.weights.items():
        weight.requires_grad_(name == tracked)
    positional = [value for slot, value in given.items() if slot not in sample.keywords]
    named = {keyword: given[slot] for slot, keyword in sample.keywords.items()}
    torch.manual_seed(0)
    return given | sample.weights, sample.function(*positional, **named)


def _goes_backward(result):
    try:
        result.backward(torch.ones_like(result), retain_graph=True)
    except RuntimeError:  # it has no graph, or no derivative
        return False
    return True


def _second_backward_raises(results):
    seeds = [torch.ones_like(result) for result in results]
    torch.autograd.backward(results, seeds)
    try:
        torch.autograd.backward(results, seeds)
    except RuntimeError as error:
        return "a second time" in str(error)
    return False


def observe(sample, tracked):
    packed = []
    with saved_tensors_hooks(lambda tensor: packed.append(tensor) or tensor, lambda same: same):
        given, result = _call(sample, tracked)
    results = tensors_in(result)
    graphs = list(map(_goes_backward, results))
    live = [result for result, has_graph in zip(results, graphs, strict=True) if has_graph]
    is_view = bool(_memory(result) & _memory(given.get("0")))
    slots = given if is_view else given | {RESULT: results[:1]}
    form = "tensor" if torch.is_tensor(result) else "tuple" if results else "number"
    return Observation(
        form=f"{form} of two" if torch.is_tensor(given.get("1")) else form,
        tracked=tracked,
        present={slot for slot, value in slots.items() if tensors_in(value)},
        graphs=graphs,
        integers=[not (t.is_floating_point() or t.is_complex()) for t in results],
        fields=getattr(type(result), "__match_args__", ()),
        keeps=bool(live) and _second_backward_raises(live),
        saved={slot for slot, value in slots.items() if _memory(value) & _memory(packed)},
        is_view=is_view,
    )


def observations(sample) -> Iterator[Observation]:
    slots = sample.arguments | sample.weights
    floats = [s for s, v in slots.items() if any(t.is_floating_point() for t in tensors_in(v))]
    for tracked in floats or ["0"]:
        with suppress(RuntimeError):  # some arguments must not need a gradient
            yield observe(sample, tracked)


def is_cast(sample):
    """Whether autocast has it work on copies of its floats."""
    try:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            kinds = _kinds_at_work(sample)
    except RuntimeError:
        return False
    return torch.bfloat16 in kinds - _kinds_at_work(sample)


def _kinds_at_work(sample):
    """Also of what it saves: a recurrent cell gives its result in the type of its state."""
    packed = []
    with saved_tensors_hooks(lambda tensor: packed.append(tensor) or tensor, lambda same: same):
        result = _call(sample, "0")[1]
    return {tensor.dtype for tensor in tensors_in([result, packed])}


def _how_often(answers):
    return "always" if answers and all(answers) else "sometimes" if any(answers) else "never"


def summary(seen):
    """What holds for each form of call. Keys that would say `never` or nothing are left out."""
    forms = defaultdict(list)
    for observation in seen:
        forms[observation.form].append(observation)
    return {name: _form(forms[name]) for name in sorted(forms)}


def _form(seen):
    live = [o for o in seen if any(o.graphs)]
    width = min(len(o.graphs) for o in seen)
    if len({len(o.graphs) for o in seen}) > 1 and all(len(set(o.graphs)) == 1 for o in seen):
        width = 1  # as many results as are asked for, all alike
    slots = sorted({slot for o in live for slot in o.present})
    tracked = sorted({o.tracked for o in live})
    saving = {
        (slot, by): _how_often(
            [slot in o.saved for o in live if o.tracked == by and slot in o.present]
        )
        for slot in slots
        for by in tracked
    }
    keeping = {by: _how_often([o.keeps for o in live if o.tracked == by]) for by in tracked}
    facts = {
        "graphs": [any(o.graphs[at] for o in seen) for at in range(width)],
        "integer": bool(width) and all(o.integers[0] for o in seen),
        "fields": list(seen[0].fields),
        "keeps": [by for by in tracked if keeping[by] == "always"],
        "may_keep": "sometimes" in keeping.values(),
        "view": _how_often([o.is_view for o in seen]),
        "ignores": sorted({o.tracked for o in seen} - set(tracked)) if live else [],
        "saves": {
            slot: needing
            for slot in slots
            if (needing := [by for by in tracked if saving[slot, by] == "always"])
        },
        "may_save": [s for s in slots if any(saving[s, by] == "sometimes" for by in tracked)],
    }
    return {key: value for key, value in facts.items() if value and value != "never"}
