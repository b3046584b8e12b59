"""Finds a fresh output that stands unread beside the stale one that a loss reads."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from gradfix._autograd.graph import Node, Weight
from gradfix._autograd.trace import Trace
from gradfix._autograd.walks import downstream
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.failures import Diagnosis
from gradfix._interp.records import Binding, Execution
from gradfix._rewrite.edits import Replace
from gradfix._source.span import Span


class Renaming(NamedTuple):
    edits: tuple[Replace, ...]
    stale: str
    fresh: str
    fresh_at: Span


def _last_network(trace: Trace, binding: Binding) -> set[Weight]:
    for node in trace.behind(binding.value):
        weights = {
            w for g, w in node.layers if w.term in trace.roles.networks and trace.is_plausible(g)
        }
        if weights:
            return weights
    return set()


def renamings(diagnosis: Diagnosis) -> Iterator[Renaming]:
    trace, backward = diagnosis.trace, diagnosis.backward
    tainted = downstream(backward, diagnosis.failure.nodes)
    users = {
        e for node in tainted if node.term.time > diagnosis.moment for e in node.term.by.stack()
    }
    users.update(backward.term.by.stack())
    reads: dict[Binding, list[tuple[ast.expr, Execution]]] = {}
    for user in sorted(users, key=lambda execution: execution.start):
        for node, binding in user.reads:
            is_old = binding.time < diagnosis.moment
            if is_old and not tainted.isdisjoint(trace.nodes_in(binding.value)):
                reads.setdefault(binding, []).append((node, user))
    for stale, readers in reads.items():
        fresh = _unread_twin(trace, stale, readers[0][1], tainted)
        if fresh is not None:
            name = st.label_of(fresh)
            edits = (Replace(Span.of(user.frame.file.path, node), name) for node, user in readers)
            yield Renaming(
                tuple(dict.fromkeys(edits)), st.label_of(stale), name, st.span_at(fresh.by)
            )


def _unread_twin(
    trace: Trace, stale: Binding, user: Execution, tainted: set[Node]
) -> Binding | None:
    network = _last_network(trace, stale)
    twins = [
        binding
        for execution in st.during(trace, stale.time, user.start - 1)
        if execution.frame is user.frame and trace.guards.implies(user.guard, execution.guard)
        for binding in execution.writes
        if isinstance(binding.target, ast.Name | ast.Attribute) and st.label_of(binding) != "_"
        if not binding.readers and st.label_of(binding) != st.label_of(stale)
        if network and _last_network(trace, binding) == network
        if tainted.isdisjoint(trace.nodes_in(binding.value))
    ]
    recipe = trace.recipe
    alike = [twin for twin in twins if recipe(twin.value) == recipe(stale.value)]
    chosen = alike or [twin for twin in twins if _is_like(twin, stale)]
    return chosen[-1] if len(chosen) == 1 or alike else None


def _is_like(twin: Binding, stale: Binding) -> bool:
    """Whether both are the same output of their calls, with the same operations on it."""

    def outline(binding: Binding) -> tuple[object, ...]:
        value = getattr(binding.by.node, "value", None)
        steps: list[object] = [binding.by.writes.index(binding), len(binding.by.writes)]
        while isinstance(value, ast.Call | ast.Attribute):
            steps.append(value.attr if isinstance(value, ast.Attribute) else None)
            value = value.func if isinstance(value, ast.Call) else value.value
        return (*steps, getattr(value, "id", type(value)))

    return outline(twin) == outline(stale)
