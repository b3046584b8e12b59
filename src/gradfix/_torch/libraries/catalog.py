"""Finds, for the terms of a log, what the models of libraries say of them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from gradfix._interp.values import (
    Bound,
    Const,
    Function,
    Instance,
    Kind,
    Term,
    Value,
    dotted_name,
    options_of,
    terms_among,
)
from gradfix._torch import spellings
from gradfix._torch.events import Copy, Whole
from gradfix._torch.libraries import (
    accelerate,
    bitsandbytes,
    datasets,
    deepspeed,
    diffusers,
    einops,
    peft,
    timm,
    torchmetrics,
    transformers,
)
from gradfix._torch.libraries.vocabulary import Does, Library, Model
from gradfix._torch.terms import constructor_of, layer_name

LIBRARIES: dict[str, Library] = {
    "accelerate": accelerate.LIBRARY,
    "bitsandbytes": bitsandbytes.LIBRARY,
    "datasets": datasets.DATASETS,
    "deepspeed": deepspeed.LIBRARY,
    "diffusers": diffusers.LIBRARY,
    "einops": einops.LIBRARY,
    "evaluate": datasets.EVALUATE,
    "peft": peft.LIBRARY,
    "timm": timm.LIBRARY,
    "torchmetrics": torchmetrics.LIBRARY,
    "transformers": transformers.LIBRARY,
}
_OF_ANY_MODULE = (
    spellings.MODULE_METHODS
    | spellings.SELF_RETURNING
    | spellings.CASTS
    | spellings.PART_GETTERS
    | spellings.words("forward zero_grad state_dict load_state_dict no_sync")
)
_RUNNING = (Does.RUNS, Does.RUNS_PART)
_ADAPTING = (Does.ADAPTS, Does.FREEZES)


@cache
def named(name: str) -> Model | None:
    package, _, rest = name.partition(".")
    listed = LIBRARIES.get(package, {})
    return next((model for pattern, model in listed.items() if re.fullmatch(pattern, rest)), None)


def made_as(value: Value | None) -> Model | None:
    """For the result of a library's function or class, and for a copy of that."""
    if type(value) is not Term:
        return None
    made = constructor_of(value)
    model = named(dotted_name(made.receiver)) if made.kind is Kind.CALL else None
    return model if model and applies(model, (*made.args, *made.kwargs.values()), made) else None


def is_network(value: Value | None) -> bool:
    made = [made_as(option) for _, option in options_of(value)] if value else [None]
    return all(model is not None and model.does is Does.MAKES_NETWORK for model in made)


def _is_cache(term: Term) -> bool:
    return term.name == "past_key_values" or dotted_name(term.origin.receiver).endswith("Cache")


def applies(model: Model, given: Sequence[Value], call: Term) -> bool:
    flags = (call.kwargs[keyword] for keyword in model.unless if keyword in call.kwargs)
    if not all(isinstance(flag, Const) and not flag.value for flag in flags):
        return False
    if model.does is Does.RUNS and model.unless and any(map(_is_cache, terms_among(given))):
        return False
    if model.does is Does.MAKES_NETWORK:  # one that is built round another shares its weights
        return model.copies or not any(map(_is_module, terms_among(given)))
    if model.does in _ADAPTING:
        network = call.receiver if call.kind is Kind.METHOD else call.argument(0, "model")
        makers = [dotted_name(term.origin.receiver) for term in terms_among(given)]
        configs = (
            made_as(term)
            for term, maker in zip(terms_among(given), makers, strict=True)
            if maker.startswith("peft.")
        )
        return is_network(network) and all(configs)
    return True


def _is_module(term: Term) -> bool:
    return isinstance(term.event, Whole) or bool(layer_name(term)) or is_network(term)


def models_in(log: Sequence[Term]) -> dict[Term, Model]:
    """How a network runs is not known if it is changed in an unknown way, anywhere."""
    altered: set[Term] = set()
    models = _models_in(log, altered)
    return _models_in(log, altered) if altered else models


def _models_in(log: Sequence[Term], altered: set[Term]) -> dict[Term, Model]:
    models: dict[Term, Model] = {}
    for term in log:
        receiver = term.receiver
        model: Model | None = None
        if type(receiver) is Term and receiver.kind is Kind.IMPORT:
            model = named(receiver.name) if term.kind is Kind.CALL else None
        elif not models:
            continue
        elif isinstance(term.event, Copy):
            models.update({term: copied} if (copied := made_as(term)) else {})
            altered.update([term] if constructor_of(term) in altered else ())
        elif receiver is not None:
            model = _of_owners(term, receiver, models, altered)
        if model and applies(model, (*term.args, *term.kwargs.values()), term):
            models[term] = model
    return models


def _of_owners(
    term: Term, receiver: Value, models: dict[Term, Model], altered: set[Term]
) -> Model | None:
    found = []
    for _, option in options_of(receiver):
        owner = option.origin if type(option) is Term else None
        known = models.get(owner) if owner else None
        member = _member(known, term) if known else None
        if owner and member is None and _may_alter(term, is_on_whole=known is not None):
            altered.update(_networks_round(owner, models))
        found.append(None if member and member.does in _RUNNING and owner in altered else member)
    return found[0] if found and all(member is found[0] for member in found) else None


def _member(owner: Model, term: Term) -> Model | None:
    if term.kind is Kind.CALL or (term.kind is Kind.METHOD and term.name == "forward"):
        return owner.call
    if term.kind is Kind.METHOD:
        return owner.methods.get(term.name, owner.other_methods)
    if term.kind not in (Kind.ATTRIBUTE, Kind.ITEM, Kind.ELEMENT):
        return None
    index = term.argument(0)
    key = str(index.value) if isinstance(index, Const) else term.name
    return owner.fields.get(key, owner.other_fields)


def _may_alter(term: Term, *, is_on_whole: bool) -> bool:
    if term.kind is Kind.SET_ATTRIBUTE:
        options = (option for _, option in options_of(term.args[0]))
        is_code = any(isinstance(option, (Function, Bound, Instance)) for option in options)
        return is_code or term.name == "forward"
    return is_on_whole and term.kind is Kind.METHOD and term.name not in _OF_ANY_MODULE


def _networks_round(part: Term, models: dict[Term, Model]) -> list[Term]:
    while part not in models and part.kind in (
        Kind.ATTRIBUTE,
        Kind.ITEM,
        Kind.ELEMENT,
        Kind.METHOD,
    ):
        if not isinstance(part.receiver, Term):
            return []
        part = part.receiver.origin
    return [part] if part in models and models[part].does is Does.MAKES_NETWORK else []
