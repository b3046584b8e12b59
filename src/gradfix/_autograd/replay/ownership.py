"""Which weights make up each network, and which of them each optimizer holds."""

from __future__ import annotations

from gradfix._autograd.graph import Optimizer, Weight, Weights
from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.values import Kind, Term, dotted_name
from gradfix._torch import roles, spellings
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief, Guesses
from gradfix._torch.roles import Roles
from gradfix._torch.terms import layer_name, weights_of


class Ownership:
    def __init__(self, guards: Guards, known: Roles, guesses: Guesses) -> None:
        self._guards, self._guesses = guards, guesses
        self.roles = known
        self.own = {term: self._made_for(term) for term in known.networks}
        self.every = [weight for weights in self.own.values() for weight in weights]
        self.ties: dict[Weight, Weights] = {}  # as after `out.weight = embed.weight`
        self.supposed: dict[Term, Weight] = {}
        self.optimizers = {
            term: Optimizer(term, is_torch=term in known.models or _is_torch(term))
            for term in known.optimizers
        }
        self._parts: dict[Term, list[Weight]] = {}
        for weight in self.every:
            for ancestor in roles.ancestors_of(weight.term):
                self._parts.setdefault(ancestor, []).append(weight)
        self._guess_owners()

    def _made_for(self, network: Term) -> list[Weight]:
        parts = weights_of(network) if network in self.roles.told_apart else ()
        return [Weight(network, is_network=True, part=part) for part in parts or ("",)]

    def parameter(self, layer: Term, name: str) -> Weights:
        """One parameter of a layer of torch's. The old `weight_norm` and its like rename it."""
        name = name if name in weights_of(layer) else name.partition("_")[0]
        found = [(TRUE, w) for w in self.own.get(layer, ()) if w.part in (name, "")]
        return [*found, *(tied for _, weight in found for tied in self.ties.get(weight, ()))]

    def add_network(self, term: Term) -> Weight:
        """The weights that an unknown object would have, were it a network."""
        if term not in self.supposed:
            self.supposed[term] = Weight(term, is_network=True, enabled=self._guards.doubt)
        return self.supposed[term]

    def within(self, term: Term) -> Weights:
        """All the weights of a network, or of an object that holds networks."""
        found = [(TRUE, weight) for weight in self.own.get(term, ())]
        if term in self._parts:
            found += [(TRUE, weight) for weight in self._parts[term]]
        if self.ties:
            found += [tied for _, weight in list(found) for tied in self.ties.get(weight, ())]
        if roles.parent_of(term) is None:
            return found
        is_everything = term.kind is Kind.ELEMENT and any(
            ancestor.kind is Kind.METHOD for ancestor in roles.ancestors_of(term)
        )
        for ancestor in roles.ancestors_of(term):
            # A run of the whole may use this part.
            guard = TRUE if is_everything else self._guards.doubt
            found += [(guard, weight) for weight in self.own.get(ancestor, ())]
        return found

    def run_by(self, term: Term) -> Weights:
        """The weights that a call of this network uses."""
        own = [(TRUE, weight) for weight in self.own[term]]
        if not self.ties and term not in self._parts:
            return own
        parts = [(self._guards.doubt, part) for part in self._parts.get(term, ())]
        return [*own, *parts, *(tied for _, weight in own for tied in self.ties.get(weight, ()))]

    def give(self, optimizer: Optimizer, weights: Weights) -> None:
        for guard, weight in weights:
            before = optimizer.weights.get(weight, FALSE)
            optimizer.weights[weight] = self._guards.either(before, guard)
            if not before:
                weight.owners.append(optimizer)

    def _is_made_in_sight(self, optimizer: Optimizer) -> bool:
        is_given = "<given parameters>" in self.roles.used.get(optimizer.term, ())
        return optimizer.is_torch or is_given or optimizer.term in self.roles.from_factories

    def _guess_owners(self) -> None:
        unseen = [o for o in self.optimizers.values() if not self._is_made_in_sight(o)]
        candidates = [term for term in self.own if not layer_name(term)]
        names = [by_name.name_of(term) for term in candidates]
        paired: set[Term] = set()
        for optimizer in unseen:
            if not self._guesses.suppose(Belief.HOLDS, optimizer.term):
                continue
            holder = roles.parent_of(optimizer.term)
            chosen = by_name.partners(by_name.name_of(optimizer.term), names)
            partners = [candidates[index] for index in chosen]
            if holder in self.own and holder is not None and not partners:
                partners = [holder]
            elif not partners and len(self.optimizers) == 1 and len(candidates) == 1:
                partners = candidates
            for partner in partners:
                self.give(optimizer, self.within(partner))
            paired.update(partners)
        for optimizer in unseen:
            has_partner = bool(optimizer.weights)
            for weight in self.every:
                if not has_partner or not weight.owners or weight.term not in paired:
                    self.give(optimizer, [(self._guards.doubt, weight)])
        for weight in self.every:
            lineage = (weight.term, *roles.ancestors_of(weight.term))
            if not roles.is_modelled(weight.term) and paired.isdisjoint(lineage):
                weight.enabled = self._guards.doubt  # until an optimizer is given it

    def trust(self, weight: Weight) -> None:
        """An optimizer holds it, so it is not frozen out of sight."""
        if weight.enabled == self._guards.doubt:
            weight.enabled = TRUE


def _is_torch(optimizer: Term) -> bool:
    """Also where its class is looked up in `torch.optim` by a name that is not known."""
    maker = optimizer.receiver
    if isinstance(maker, Term) and maker.kind is Kind.ITEM:
        return dotted_name(maker.receiver) == "torch.optim"
    name = optimizer.name if optimizer.kind is Kind.UNKNOWN else dotted_name(maker)
    return spellings.is_optimizer_class(name)
