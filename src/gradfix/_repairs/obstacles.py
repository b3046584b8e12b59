"""What happens between a statement and its new place, and would make it compute something else."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._interp.records import Execution
from gradfix._interp.values import Kind, Term, dotted_name
from gradfix._torch.events import Data
from gradfix._torch.spellings import NOT_ENTERED, words
from gradfix._torch.terms import operation_name

# Parts of the names of the operators that torch tags as seeded, and of what is built on them.
_RANDOM = words(
    "rand normal_ uniform bernoulli multinomial binomial poisson cauchy exponential geometric"
    " _gamma rrelu drop sample gumbel orthogonal_"
)


def is_in_the_way(
    trace: Trace, statement: Execution, chosen: Sequence[Execution], anchor: Execution
) -> bool:
    """`chosen` are all the statements that go to the anchor."""
    return _gets_other_data(trace, statement, chosen, anchor) or _runs_in_another_mode(
        trace, statement, anchor
    )


def draws_a_batch(trace: Trace, statement: Execution) -> bool:
    return any(
        (term.kind is Kind.ELEMENT and term.name == "next") or _was_not_entered(term)
        for term in st.terms_of(trace, statement)
    )


def _was_not_entered(call: Term) -> bool:
    return isinstance(call.event, Data) or dotted_name(call.receiver).startswith(NOT_ENTERED)


def draws_at_random(trace: Trace, statement: Execution) -> bool:
    return any(
        is_random(operation_name(term))
        or "random." in dotted_name(term.receiver)
        or _was_not_entered(term)
        for term in st.terms_of(trace, statement)
    )


def is_random(operation: str) -> bool:
    name = operation.lower()
    return name in ("normal", "log_normal") or any(word in name for word in _RANDOM)


def draws_for_good(trace: Trace, statement: Execution) -> bool:
    """What a constructor draws is a part of the object, unlike the noise for a batch."""
    function = statement.frame.function
    is_constructor = function is not None and function.name == "__init__"
    return is_constructor and draws_at_random(trace, statement)


def _gets_other_data(
    trace: Trace, statement: Execution, chosen: Sequence[Execution], anchor: Execution
) -> bool:
    """A name that it reads is given other data on the way. Outputs are left to the re-check."""
    read = {
        (binding.owner or binding.by.frame, st.label_of(binding)): binding
        for part in st.parts_of(trace, statement)
        for _, binding in part.reads
        if not any(other.spans(binding.time) for other in chosen)
    }
    for between in st.during(trace, statement.end + 1, anchor.start - 1):
        for binding in between.writes:
            old = read.get((binding.owner or between.frame, st.label_of(binding)))
            is_new = old is not None and all(source is not old for _, source in between.reads)
            is_data = is_new and not any(node.layers for node in trace.behind(binding.value))
            if is_data and not any(other.spans(between.start) for other in chosen):
                return True
    return False


def _runs_in_another_mode(trace: Trace, statement: Execution, anchor: Execution) -> bool:
    switches = trace.once(_mode_switches)
    if not switches or not any(n.layers and statement.spans(n.term.time) for n in trace.nodes):
        return False

    def evaluating(time: int) -> set[str]:
        latest = {module: method for when, module, method in switches if when < time}
        return {module for module, method in latest.items() if method == "eval"}

    return evaluating(statement.start) != evaluating(anchor.start)


def _mode_switches(trace: Trace) -> list[tuple[int, str, str]]:
    found: list[tuple[int, str, str]] = []
    for execution in trace.executions:
        match execution.node:
            case ast.Expr(ast.Call(ast.Attribute(module, "eval" | "train" as method), given)):
                is_off = bool(given) and getattr(given[0], "value", True) is False
                found.append((execution.start, ast.unparse(module), "eval" if is_off else method))
    return found
