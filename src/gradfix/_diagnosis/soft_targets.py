"""Finds where an output whose own loss has gone backward serves as another output's soft label."""

from __future__ import annotations

from collections.abc import Set

from gradfix._autograd.graph import Node
from gradfix._autograd.walks import downstream
from gradfix._diagnosis.crossings import Crossing
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp.values import Term, Value, terms_in
from gradfix._torch import operations
from gradfix._torch.terms import operation_name

_TAKING_LABELS = ("kldiv", "kldivloss", "crossentropy", "crossentropyloss")


def soft_targets(diagnosis: Diagnosis) -> list[Crossing]:
    """The links into the freed graph, if the loss uses it in no other way."""
    backward, freed = diagnosis.backward, diagnosis.outdated
    if not freed or diagnosis.follows_step:
        return []
    tainted = downstream(backward, freed)
    later = {node for node in tainted if node.term.time > diagnosis.moment}
    meetings = [
        node
        for node in later
        if any(e.node in tainted for e in node.parents)
        if any(e.node not in tainted for e in node.parents)
    ]
    first = [node for node in meetings if not downstream(backward, set(meetings) - {node}) & {node}]
    if not first or not all(_takes_as_label(node, tainted) for node in first):
        return []
    if any(node.layers or node.weights for node in later):
        return []
    if not _batches(freed) & _batches(backward.reach.keys() - tainted):
        return []  # a consistency between two inputs often trains both sides
    return [(node, e) for node in later for e in node.parents if e.node in tainted - later]


def _takes_as_label(node: Node, tainted: set[Node]) -> bool:
    """As in `kl_div(log_softmax(new), softmax(old))` or `softmax(old) * log_softmax(new)`."""
    old = [edge.through for edge in node.parents if edge.node in tainted]
    new = [edge.through for edge in node.parents if edge.node not in tainted]
    if not all(_name(term) == "softmax" for term in old):
        return False
    if _name(node.term) == "mul":
        return all(_name(term) == "logsoftmax" for term in new)
    return _name(node.term) in _TAKING_LABELS and _is_in(old, node.term.argument(1, "target"))


def _batches(nodes: Set[Node]) -> set[Term]:
    """The data that go into these networks."""
    firsts = (node.term.argument(0) for node in nodes if node.layers and not node.parents)
    return {term.origin for value in firsts for term in terms_in(value)}


def _name(term: Term) -> str:
    return operations.normalised(operation_name(term))


def _is_in(terms: list[Term], value: Value | None) -> bool:
    return set(terms) <= set(terms_in(value))
