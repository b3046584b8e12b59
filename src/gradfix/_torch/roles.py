"""Tells from their use, anywhere in the log, which unknown things are networks and optimizers."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from gradfix._interp.values import (
    Choice,
    Instance,
    Kind,
    Term,
    Value,
    dotted_name,
    options_of,
    terms_among,
    terms_in,
)
from gradfix._torch import parameters, spellings
from gradfix._torch.events import (
    Copy,
    Parameter,
    Reparametrized,
    Whole,
    Wrapped,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.libraries import catalog
from gradfix._torch.libraries.vocabulary import Does
from gradfix._torch.terms import constructor_of, layer_name, weights_of

_PARTS = frozenset({Kind.ATTRIBUTE, Kind.ITEM, Kind.ELEMENT})
_MADE_UNSEEN = (Kind.CALL, Kind.METHOD, Kind.SKIPPED, Kind.FOREIGN)
_LISTINGS = spellings.MODULE_METHODS | spellings.PART_GETTERS | {"items", "values"}
_UNSEEN = (Kind.FREE, Kind.FOREIGN)


def origins(value: Value | None) -> Sequence[Term]:
    if type(value) is Term:
        term = value.same_as or value
        if term.name == "module" and term.kind is Kind.ATTRIBUTE:  # the field of a wrapper
            return origins(term.receiver)
        return (term,)
    options = value.options if isinstance(value, Choice) else ()
    return [term for _, option in options if isinstance(option, Term) for term in origins(option)]


def first_origin(value: Value | None) -> Term | None:
    found = origins(value)
    return found[0] if found else None


def parent_of(term: Term) -> Term | None:
    """What this is a part of, as `model` for `model.encoder` or `model.layers[0]`."""
    if term.kind in _PARTS or (term.kind is Kind.METHOD and term.name in _LISTINGS):
        return first_origin(term.receiver)
    return None


def ancestors_of(term: Term) -> Iterator[Term]:
    parent = parent_of(term)
    while parent is not None:
        yield parent
        parent = parent_of(parent)


def root_of(term: Term) -> Term:
    return [term, *ancestors_of(term)][-1]


def is_unseen(term: Term) -> bool:
    """Whether it was made by code that the run did not go through."""
    root = root_of(term)
    return root.kind in _UNSEEN or (root.kind is Kind.UNKNOWN and root is not term)


class Roles:
    def __init__(self, log: Sequence[Term]) -> None:
        self.modules: set[Term] = set()  # shown to be torch modules
        self.networks: dict[Term, None] = {}  # these, and what is called and named like one
        self.optimizers: dict[Term, None] = {}
        self.called: set[Term] = set()
        self._registered: set[Term] = set()  # held by a module whose parameters are asked for
        self.told_apart: set[Term] = set()  # layers whose parameters are used one by one
        self.asked_if_trainable: set[Value | None] = set()
        self.used: dict[Term, set[str]] = {}
        self.models = catalog.models_in(log)
        for term, model in self.models.items():
            if model.does is Does.MAKES_NETWORK:
                self._add_module(term)
            elif model.does is Does.MAKES_OPTIMIZER:
                self.optimizers[term] = None
        for term in log:
            kind = term.kind
            if kind is Kind.METHOD:
                # An average of the weights, unlike an optimizer, is handed them at each step.
                use = "update" if term.name == "step" and _is_given_parameters(term) else term.name
                for receiver in origins(term.receiver):
                    self.used.setdefault(receiver, set()).add(use)
                if "step" in term.name and term.args:
                    self._note_stepped_by_helper(term)
            elif kind is Kind.CALL:
                self._note_call(term)
            elif kind is Kind.EVENT:
                self._note_event(term)
            elif kind is Kind.ATTRIBUTE:
                self._note_attribute(term)
            elif kind is Kind.FOREIGN and term.args:
                self._note_annotation(term)
        for term, methods in self.used.items():
            if term not in self.models:
                self._judge(term, methods)
        for term in sorted(self.called - self.models.keys(), key=lambda term: term.time):
            self._judge_called(term)
        self._trained = {term: self._trained_by(term) for term in self.optimizers}
        # Made from a network, or from parameters in an unusual place, by code that is not seen.
        self.from_factories = set(filter(self._is_from_factory, self.optimizers))

    def has_no_rival(self, optimizer: Term) -> bool:
        """Whether no optimizer from elsewhere in the source is made from the same network."""
        own = self._trained.get(optimizer)
        return own is not None and all(
            own.isdisjoint(trained) or _is_alternative(other, optimizer)
            for other, trained in self._trained.items()
        )

    def _trained_by(self, optimizer: Term) -> set[Term]:
        """The networks that this call is given, in any form."""
        found, seen = set[Term](), set[Term]()
        waiting = terms_among(handed_to(optimizer))
        while waiting:
            if (term := waiting.pop().origin) in seen:
                continue
            seen.add(term)
            if term in self.networks:
                found.add(root_of(term) if root_of(term) in self.networks else term)
            elif isinstance(term.event, Whole) or term.kind is Kind.PICK:
                waiting += terms_among(term.args)
            elif term.kind is not Kind.CALL:
                waiting += terms_in(term.receiver)
        return found

    def _is_from_factory(self, term: Term) -> bool:
        if _call_behind(term).kind not in (Kind.CALL, Kind.METHOD, Kind.SKIPPED):
            return False
        is_listed = "<given parameters>" in self.used.get(term, ())
        if is_listed or spellings.is_optimizer_class(dotted_name(term.receiver)):
            return False
        is_given_weights = any(
            parameters.is_listed(given)
            or isinstance(given.event, Whole)
            or given.origin in self.networks
            # Where that optimizer is stepped too, this is its scheduler and no wrapper.
            or (given.origin in self.optimizers and "step" not in self.used.get(given.origin, ()))
            for given in terms_among(handed_to(term))
        )
        return is_given_weights and self.has_no_rival(term)

    def _add_module(self, term: Term) -> None:
        self.modules.add(term)
        self.networks[term] = None

    def _note_stepped_by_helper(self, term: Term) -> None:
        for optimizer in origins(term.args[0]):
            is_scaling = is_scaler(term.receiver) or by_name.is_scaler(
                by_name.name_of(term.receiver)
            )
            if is_scaling or (term.name == "step" and _is_given_parameters(optimizer)):
                self.optimizers[optimizer] = None

    def _note_call(self, term: Term) -> None:
        maker = dotted_name(term.receiver)
        if not maker:
            self.called.update(origins(term.receiver))
        elif spellings.is_layer_class(maker):
            self.modules.add(term)
            if weights_of(term):
                self.networks[term] = None
        elif spellings.is_optimizer_class(maker):
            self.optimizers[term] = None
        elif spellings.is_pretrained_factory(maker) and term not in self.models:
            self._add_module(term)
        if _is_given_parameters(term):
            self.used.setdefault(term, set()).add("<given parameters>")

    def _note_event(self, term: Term) -> None:
        if isinstance(term.event, Whole):
            self._registered.update(part.origin for part in terms_in(term.args[0]))
        elif isinstance(term.event, Parameter):
            self.told_apart.update(origins(term.receiver))
        elif isinstance(term.event, Copy):
            original = origins(term.args[0])[0]
            if original in self.networks or "parameters" in self.used.get(original, ()):
                self._add_module(term)
            elif original in self.modules:
                self.modules.add(term)
        elif isinstance(term.event, (Wrapped, Reparametrized)):
            for module in origins(term.receiver):
                if not layer_name(module) and module not in self.models:
                    self._add_module(module)

    def _note_attribute(self, term: Term) -> None:
        if term.name == "requires_grad":
            self.asked_if_trainable.add(term.receiver)
        elif term.name.startswith(("weight", "bias", "in_proj")):
            self.told_apart.update(origins(term.receiver))

    def _note_annotation(self, term: Term) -> None:
        declared = term.args[0]
        bases = getattr(declared, "outside_bases", (dotted_name(declared),))
        if any(map(spellings.is_module_base, bases)):
            self._add_module(term)

    def _judge(self, term: Term, methods: set[str]) -> None:
        if isinstance(term.event, Whole) or ".lr_scheduler." in dotted_name(term.receiver):
            return
        if layer_name(term):
            self.modules.add(term)
            if weights_of(term):
                self.networks[term] = None
            return
        name = by_name.unpacked_name(term) or by_name.name_of(term)
        is_stepped = "step" in methods and "forward" not in methods and term not in self.called
        has_parameters = "<given parameters>" in methods or "zero_grad" in methods
        is_optimizer_subclass = term.kind is Kind.UNKNOWN and spellings.is_optimizer_class(
            term.name
        )
        if (
            is_optimizer_subclass
            or (is_stepped and (has_parameters or by_name.is_optimizer(name)))
            or ("zero_grad" in methods and by_name.is_optimizer(name))
        ):
            self.optimizers[term] = None
        elif term in self.optimizers:
            return
        elif not methods.isdisjoint(spellings.MODULE_METHODS) or (
            not methods.isdisjoint(("zero_grad", "eval", "state_dict", "load_state_dict"))
            and ("forward" in methods or term in self.called)
        ):
            self._add_module(term)
        elif "zero_grad" in methods or ("forward" in methods and by_name.is_network(name)):
            self.networks[term] = None
        elif "forward" in methods:
            self.called.add(term)

    def _judge_called(self, term: Term) -> None:
        if term in self.networks or term in self.modules:
            return
        if layer_name(term):
            self._judge(term, set())
            return
        is_part = any(ancestor in self.networks for ancestor in ancestors_of(term))
        made = constructor_of(term)
        is_child = term in self._registered and made.kind in _MADE_UNSEEN
        is_child &= not dotted_name(made.receiver).startswith(("torch", "builtins", "functools"))
        if is_part or is_child or by_name.is_network(by_name.name_of(term)):
            self.networks[term] = None


def _call_behind(made: Term) -> Term:
    """The call itself, also for one of its results, as in `optimizer, scheduler = build(net)`."""
    is_result = made.kind is Kind.ITEM and isinstance(made.node, ast.Tuple)
    return made.receiver if is_result and isinstance(made.receiver, Term) else made


def handed_to(made: Term) -> list[Value]:
    call = _call_behind(made)
    own = [call.receiver] if call.kind is Kind.METHOD and call.receiver else []
    return [*own, *call.args, *call.kwargs.values()]


def _is_alternative(one: Term, other: Term) -> bool:
    """Whether one call makes both, with a choice of classes, or two branches of an `if` do."""
    is_same_call = one.node is other.node and one.by is other.by and one.trip is other.trip
    return is_same_call or any(
        first.outer is not None
        and first.outer is second.outer
        and isinstance(first.outer.node, ast.If)
        and (first.node in first.outer.node.body) != (second.node in first.outer.node.body)
        for first in one.by.nesting()
        for second in other.by.nesting()
    )


def _is_given_parameters(call: Term) -> bool:
    return any(map(parameters.is_listed, terms_in(call.argument(0, "params"))))


def is_scaler(value: Value | None) -> bool:
    made = origins(value)
    return bool(made) and all(spellings.is_scaler_class(dotted_name(t.receiver)) for t in made)


def is_modelled(network: Term) -> bool:
    """Whether this is, or is a part of, an ordinary module that is made with trainable weights."""
    lineage = (network, *ancestors_of(constructor_of(network)))
    return only_computes(network) or any(map(catalog.is_network, lineage))


def only_computes(network: Term) -> bool:
    """Whether this is, or is a part of, a layer of torch or a model from a zoo that is known."""
    lineage = (network, *ancestors_of(constructor_of(network)))
    return any(
        layer_name(part) or spellings.is_pretrained_factory(dotted_name(made.receiver) or made.name)
        for part in lineage
        for made in [constructor_of(part)]
    )


def shadows(value: Value | None) -> Iterator[Term]:
    for _, option in options_of(value) if value else ():
        yield from (option.shadow,) if isinstance(option, Instance) else origins(option)


def gives_one_tensor(network: Term) -> bool:
    """True of torchvision's and timm's classifiers and their parts, but for side outputs."""
    made = constructor_of(root_of(constructor_of(network)))
    maker = dotted_name(made.receiver)
    has_several = any(
        word in maker for word in ("<any>", "inception", "googlenet", "segment", "detect")
    )
    return (
        spellings.is_pretrained_factory(maker)
        and not has_several
        and "features_only" not in made.kwargs
    )
