"""Which weights make up each network, and which of them each optimizer holds."""

from __future__ import annotations

from gradfix._autograd.graph import Optimizer, Weight, Weights
from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.values import Kind, Term, dotted_name
from gradfix._torch import conventions, modules, roles, spellings
from gradfix._torch.roles import Roles


class Ownership:
    def __init__(self, guards: Guards, known: Roles) -> None:
        self._guards = guards
        self.roles = known
        self.weights = {term: Weight(term, is_network=True) for term in known.networks}
        self.ties: dict[Weight, Weights] = {}  # as after `out.weight = embed.weight`
        self.supposed: dict[Term, Weight] = {}
        self.optimizers = {term: Optimizer(term) for term in known.optimizers}
        self._parts: dict[Term, list[Weight]] = {}
        for term, weight in self.weights.items():
            for ancestor in roles.ancestors_of(term):
                self._parts.setdefault(ancestor, []).append(weight)
        self._guess_owners()

    def add_network(self, term: Term) -> Weight:
        """The weights that an unknown object would have, were it a network."""
        if term not in self.supposed:
            self.supposed[term] = Weight(term, is_network=True, enabled=self._guards.doubt)
        return self.supposed[term]

    def within(self, term: Term) -> Weights:
        """All the weights of a network, or of an object that holds networks."""
        found = [(TRUE, self.weights[term])] if term in self.weights else []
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
            if ancestor in self.weights:  # a run of the whole may use this part
                found.append(
                    (TRUE if is_everything else self._guards.doubt, self.weights[ancestor])
                )
        return found

    def run_by(self, term: Term) -> Weights:
        """The weights that a call of this network uses."""
        own = self.weights[term]
        if not self.ties and term not in self._parts:
            return [(TRUE, own)]
        parts = [(self._guards.doubt, part) for part in self._parts.get(term, ())]
        return [(TRUE, own), *parts, *self.ties.get(own, ())]

    def give(self, optimizer: Optimizer, weights: Weights) -> None:
        for guard, weight in weights:
            before = optimizer.weights.get(weight, FALSE)
            optimizer.weights[weight] = self._guards.either(before, guard)
            if not before:
                weight.owners.append(optimizer)

    def _is_made_in_sight(self, optimizer: Term) -> bool:
        is_subclass = optimizer.kind is Kind.UNKNOWN and spellings.is_optimizer_class(
            optimizer.name
        )
        return (
            is_subclass
            or "<given parameters>" in self.roles.used.get(optimizer, ())
            or (spellings.is_optimizer_class(dotted_name(optimizer.receiver)))
        )

    def _guess_owners(self) -> None:
        unseen = [o for term, o in self.optimizers.items() if not self._is_made_in_sight(term)]
        candidates = [term for term in self.weights if not modules.layer_name(term)]
        names = [conventions.name_of(term) for term in candidates]
        paired: set[Term] = set()
        for optimizer in unseen:
            optimizer.is_guessed = True
            holder = roles.parent_of(optimizer.term)
            chosen = conventions.partners(conventions.name_of(optimizer.term), names)
            partners = [candidates[index] for index in chosen]
            if holder in self.weights and holder is not None and not partners:
                partners = [holder]
            elif not partners and len(self.optimizers) == 1 and len(candidates) == 1:
                partners = candidates
            for partner in partners:
                self.give(optimizer, self.within(partner))
            paired.update(partners)
        for optimizer in unseen:
            has_partner = bool(optimizer.weights)
            for term, weight in self.weights.items():
                if not has_partner or not weight.owners or term not in paired:
                    self.give(optimizer, [(self._guards.doubt, weight)])
        for term, weight in self.weights.items():
            lineage = (term, *roles.ancestors_of(term))
            is_made_in_sight = modules.layer_name(term) or any(
                spellings.is_pretrained_factory(dotted_name(part.receiver)) for part in lineage
            )
            if not is_made_in_sight and paired.isdisjoint(lineage):
                weight.enabled = self._guards.doubt  # until an optimizer is given it

    def trust(self, weight: Weight) -> None:
        """An optimizer holds it, so it is not frozen out of sight."""
        if weight.enabled == self._guards.doubt:
            weight.enabled = TRUE
