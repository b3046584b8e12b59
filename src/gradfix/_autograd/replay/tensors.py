"""The tensor that each term stands for, and the graph nodes that operations make."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from gradfix._autograd.graph import Edge, Escape, Node, Tensor, Weight, Weights, Write
from gradfix._autograd.replay.ownership import Ownership
from gradfix._interp.guards import FALSE, TRUE, Guards
from gradfix._interp.values import (
    Choice,
    Const,
    Count,
    Instance,
    Kind,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
    dotted_name,
)
from gradfix._torch import roles
from gradfix._torch.events import (
    Context,
    Whole,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief, Guesses

Input = tuple[int, Term, Tensor]
Saved = list[tuple[int, list[Write]]]
_edge = partial(tuple.__new__, Edge)  # without the Python frame that `Edge(...)` costs


class Surroundings(NamedTuple):
    """What the contexts that an operation runs in do to its node."""

    casts: int = FALSE
    hides: int = FALSE
    call: Context | None = None  # a compiled or checkpointed one
    unknown: Term | None = None  # a context that may turn gradients off


class Tensors:
    def __init__(self, guards: Guards, ownership: Ownership, guesses: Guesses) -> None:
        self.surroundings = Surroundings()
        self._guesses = guesses
        self.guards = guards
        self.ownership = ownership
        self.of: dict[Term, Tensor] = {}
        self.nodes: list[Node] = []
        self.leaves: list[Weight] = []
        self.escapes: list[Escape] = []
        self.implants: dict[Term, list[Input]] = {}  # computed tensors in the fields of a layer
        self._not_networks: set[Term] = set()
        self._picked: dict[Term, list[Weight]] = {}

    def inputs(self, values: Iterable[Value | None], guard: int = TRUE) -> list[Input]:
        """The tensors in these values, through choices and containers."""
        found: list[Input] = []
        for value in values:
            if type(value) is Term:
                if value in self.of:
                    found.append((guard, value, self.of[value]))
            elif value is not None and type(value) is not Const:
                self._gather(found, value, guard, 6)
        return found

    def _gather(self, found: list[Input], container: Value, guard: int, depth: int) -> None:
        for inner_guard, inner in _contents(container):
            within = inner_guard if guard == TRUE else self.guards.both(guard, inner_guard)
            if not within or type(inner) is Const:
                continue
            if type(inner) is Term:
                if inner in self.of:
                    found.append((within, inner, self.of[inner]))
            elif depth > 1:
                self._gather(found, inner, within, depth - 1)

    def recipe(self, value: Value | None, depth: int = 4) -> int:
        if type(value) is Term:
            return self.of[value].recipe if value in self.of else 0
        if type(value) is Const:
            return hash(repr(value.value))
        if isinstance(value, Count):
            return hash(repr(value.witness))
        if value is None or not depth or isinstance(value, Instance):
            return 0
        recipes = [
            self.recipe(inner, depth - 1)
            for guard, inner in _contents(value)
            if guard == TRUE or self.guards.plausible(guard)
        ]
        if isinstance(value, Choice):
            recipes = sorted(set(recipes))
        return recipes[0] if len(recipes) == 1 else hash(tuple(recipes))

    def recipe_of(self, term: Term, name: str) -> int:
        given = term.args if term.receiver is None else (term.receiver, *term.args)
        if term.kwargs:
            given = (*given, *[value for key, value in term.kwargs.items() if key != "inplace"])
        known, parts = self.of, [hash(name)]
        for value in given:
            if type(value) is Term and value in known:  # most are: spare them the call
                parts.append(known[value].recipe)
            else:
                parts.append(self.recipe(value))
        return hash(tuple(parts))

    def needs_grad(self, tensor: Tensor) -> int:
        guards, needs = self.guards, FALSE
        for guard, _ in tensor.sources:
            needs = guards.either(needs, guard) if needs else guard
        for guard, weight in tensor.weights:
            needs = guards.either(needs, guards.both(guard, weight.enabled))
        return needs

    def any_needs_grad(self, inputs: Iterable[Input]) -> int:
        needs = FALSE
        for guard, _, tensor in inputs:
            needs = self.guards.either(needs, self.guards.both(guard, self.needs_grad(tensor)))
        return needs

    def edges(self, inputs: Iterable[Input]) -> list[Edge]:
        both = self.guards.both
        return [
            Edge(linked, node, through)
            for guard, through, tensor in inputs
            for source_guard, node in tensor.sources
            if (linked := both(guard, source_guard))
        ]

    def sources(self, inputs: Iterable[Input]) -> list[tuple[int, Node]]:
        """Each node once: values that are picked from picks would double the list each time."""
        found: dict[Node, int] = {}
        for guard, node, _ in self.edges(inputs):
            found[node] = self.guards.either(found.get(node, FALSE), guard)
        return [(guard, node) for node, guard in found.items()]

    def weights_in(self, inputs: Iterable[Input]) -> list[tuple[int, Weight]]:
        both = self.guards.both
        found = ((both(g, held), w) for g, _, tensor in inputs for held, w in tensor.weights)
        return list(dict.fromkeys(found))

    def link(
        self, term: Term, inputs: Sequence[Input], weights: Weights = (), saves: int = FALSE
    ) -> list[tuple[int, Node]]:
        """The sources of an operation's result: a new node, where a gradient is needed."""
        guards, mode = self.guards, term.mode
        if not mode:
            return []
        if self.implants and weights:
            layers = {weight.term: None for _, weight in weights}
            inputs = [*inputs, *(i for layer in layers for i in self.implants.get(layer, ()))]
        # One pass, rather than `edges` and `weights_in`: every operation comes this way.
        parents, leaves, held, needs = [], list(weights), [], FALSE
        for guard, through, tensor in inputs:
            for source_guard, parent in tensor.sources:
                if linked := source_guard if guard == TRUE else guards.both(guard, source_guard):
                    parents.append(_edge((linked, parent, through)))
                    needs = guards.either(needs, linked) if needs else linked
            for leaf_guard, weight in tensor.weights:
                leaves.append((guards.both(guard, leaf_guard), weight))
        for guard, weight in leaves:
            if enabled := weight.enabled if guard == TRUE else guards.both(guard, weight.enabled):
                held.append((enabled, weight))
                needs = guards.either(needs, enabled) if needs else enabled
        if not needs or (mode != TRUE and not (needs := guards.both(needs, mode))):
            return []
        _, hides, call, unknown = self.surroundings
        if unknown and (
            not self._guesses.suppose(Belief.PLAIN_CONTEXT, unknown, term)
            or by_name.may_switch_off(unknown.name)
        ):
            needs = guards.both(needs, guards.doubt)
        node = Node(
            term, len(self.nodes), parents, held, saves, hides=hides, context=call, layers=weights
        )
        self.nodes.append(node)
        return [(needs, node)]

    def operate(self, term: Term, name: str, inputs: Sequence[Input], saves: int = FALSE) -> Tensor:
        """A result that depends on all the inputs, and for which none of them is saved."""
        result = Tensor(self.recipe_of(term, name), self.link(term, inputs, saves=saves))
        for _, _, tensor in inputs:
            result.is_tensor |= tensor.is_tensor
        return result

    def doubted(self, inputs: Iterable[Input]) -> list[Input]:
        both, doubt = self.guards.both, self.guards.doubt
        return [(both(guard, doubt), through, tensor) for guard, through, tensor in inputs]

    def histories(self, inputs: Iterable[Input], when: int) -> Saved:
        saved: Saved = []
        for guard, _, tensor in inputs:
            if kept := self.guards.both(when, guard):
                saved.append((kept, tensor.writes))
                if tensor.base is not None and tensor.base.writes is not tensor.writes:
                    saved.append((self.guards.both(kept, self.guards.doubt), tensor.base.writes))
                aliases = () if tensor.hides_writes else tensor.alias_of
                for held, weight in (*tensor.weights, *aliases):
                    saved.append((self.guards.both(kept, held), weight.writes))
        return saved

    def seen_sources(self, tensor: Tensor) -> list[tuple[int, Node]]:
        """Those that an operation on tensors made, unlike the guesses about unknown calls."""
        made = ((self.of.get(node.term), guard, node) for guard, node in tensor.sources)
        return [(guard, node) for maker, guard, node in made if maker and maker.is_tensor]

    def foreign(self, term: Term) -> list[tuple[int, Node]]:
        """The sources of a value that may bring a graph from out of sight."""
        doubt = self.guards.doubt
        node = Node(term, len(self.nodes), (), saves=TRUE, is_foreign=True)
        self.nodes.append(node)
        return [(doubt, node)]

    def new_leaf(self, term: Term, enabled: int) -> Weight:
        self.leaves.append(Weight(term, is_network=False, enabled=enabled))
        return self.leaves[-1]

    def escape(self, term: Term, inputs: Iterable[Input]) -> None:
        sources = [(self.guards.both(term.guard, e.guard), e.node) for e in self.edges(inputs)]
        if sources:
            self.escapes.append(Escape(term, sources))

    def network_weights(self, value: Value | None, guard: int = TRUE) -> list[tuple[int, Weight]]:
        """The weights of the networks that this value is or holds."""
        if type(value) is not Term:
            if isinstance(value, Instance):
                return []  # the library hands over an instance as its `whole`
            found = []
            for inner_guard, inner in _contents(value):
                if type(inner) is not Const:
                    found += self.network_weights(inner, self.guards.both(guard, inner_guard))
            return found
        if value in self._not_networks:
            return []
        term = roles.origins(value)[0]
        if isinstance(term.event, Whole):
            parts = self.network_weights(term.args[0], guard)
            leaves = self.weights_in(self.inputs(term.args, guard))
            return parts + [entry for entry in leaves if not _is_plain_tensor(entry[1].term)]
        if term.kind is Kind.ELEMENT and term.name == "*":
            return self.network_weights(term.receiver, guard)
        if term.kind is Kind.PICK:
            if term not in self._picked:  # picks among picks would repeat it without end
                among = self.network_weights(Seq.of(*term.args))
                self._picked[term] = list(dict.fromkeys(weight for _, weight in among))
            unsure = self.guards.both(guard, self.guards.doubt)
            return [(unsure, weight) for weight in self._picked[term]]
        held = self.ownership.within(term)
        if not held:
            self._not_networks.add(value)
        return [*held] if guard == TRUE else [(self.guards.both(guard, g), w) for g, w in held]


def _is_plain_tensor(leaf: Term) -> bool:
    """A module does not register it, though it asks for gradients."""
    made = leaf.receiver if leaf.kind is Kind.METHOD and isinstance(leaf.receiver, Term) else leaf
    maker = dotted_name(made.receiver) if made.kind is Kind.CALL else ""
    if maker == "torch.load":
        return False
    return maker.startswith("torch.") and not maker.endswith("Parameter")


def _contents(value: Value | None) -> Sequence[tuple[int, Value]]:
    if isinstance(value, Choice):
        return value.options
    if isinstance(value, Seq):
        return value.entries
    if isinstance(value, Table):
        return [(b.guard, b.value) for cell in value.cells.values() for b in bindings_of(cell)]
    if isinstance(value, Instance) and value.cls.record_fields is not None:
        return [(cell.guard, cell.value) for cell in value.cells.values()]
    return ()


def share_memory(result: Tensor, base: Tensor) -> None:
    result.writes, result.alias_of = base.writes, base.alias_of
    result.hides_writes, result.base = base.hides_writes, base
