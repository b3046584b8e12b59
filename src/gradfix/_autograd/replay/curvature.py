"""Whether a derivative, taken with `create_graph=True`, depends on the graph that it came from."""

from __future__ import annotations

from gradfix._autograd.graph import Backward, Node
from gradfix._interp.guards import Guards
from gradfix._torch import operations, spellings
from gradfix._torch.terms import operation_name, operation_of

_LINEAR = spellings.words("linear conv convtranspose mul matmul mm bmm dropout")


def is_straight(guards: Guards, query: Backward) -> bool:
    """The derivative of a linear function is the same everywhere, so it needs no forward value."""
    return bool(query.reach) and all(_is_linear(guards, node) for node in query.reach)


def _is_linear(guards: Guards, node: Node) -> bool:
    if operation_of(node.term) is None:
        return False
    if not guards.plausible(node.saves):
        return True
    operands = len(node.parents) + (0 if node.layers else len(node.weights))
    return operands <= 1 and operations.normalised(operation_name(node.term)) in _LINEAR
