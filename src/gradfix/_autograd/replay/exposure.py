"""What unseen code can get at, beyond the tensors that it is handed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gradfix._autograd.graph import Escape, Weights
from gradfix._autograd.replay import training
from gradfix._autograd.replay.state import State
from gradfix._autograd.replay.tensors import Input
from gradfix._interp.guards import TRUE
from gradfix._interp.values import (
    Instance,
    Kind,
    Seq,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
    terms_in,
)
from gradfix._torch import roles
from gradfix._torch.events import Whole
from gradfix._torch.guesses.record import Belief
from gradfix._torch.libraries import readers

_VARIABLES = ("builtins.globals", "builtins.locals", "builtins.vars")


def note(state: State, call: Term) -> None:
    """For a call of unseen code."""
    given = Seq.of(*call.args, *call.kwargs.values())
    for term in terms_in(given):
        is_whole = isinstance(term.event, Whole)
        for part in terms_in(term.args[0]) if is_whole else (term,):
            if is_whole or part.origin in state.roles.modules:
                state.handed_over.setdefault(part.origin, call)
    for instance in _objects([given]):
        state.shown_objects.setdefault(instance, call)
    has_variables = dotted_name(call.receiver) == "builtins.exec" or any(
        term.kind is Kind.CALL and dotted_name(term.receiver) in _VARIABLES and not term.args
        for term in terms_in(given)
    )
    if (has_variables or _is_plugin(call)) and not state.suppose(Belief.LEAVES_PROGRAM, call):
        state.may_have_global_hook = True
        training.expose(state, (), [], everything=has_variables)


def weights_in_objects(state: State, call: Term) -> Weights:
    """Those of the networks and optimizers that a trainer holds, when that is handed over."""
    given = (*call.args, *call.kwargs.values())
    objects = list(_objects(v for v in given if not isinstance(v, Term)))
    fields = [cell.value for owner in objects for cell in owner.cells.values()]
    fields += [owner.contents for owner in objects if owner.contents]
    found = [entry for field in fields for entry in state.tensors.network_weights(field)]
    for field in fields:
        found += [(g, w) for _, o in state.optimizers(field, TRUE) for w, g in o.weights.items()]
    return found


def graphs_in_objects(state: State, call: Term) -> list[Input]:
    """Such as the features that a data set has computed, and that its loader hands out."""
    given = (value for value in (*call.args, *call.kwargs.values()) if isinstance(value, Instance))
    fields = state.tensors.inputs(cell.value for owner in given for cell in owner.cells.values())
    return [entry for entry in fields if state.tensors.seen_sources(entry[2])]


def _is_plugin(call: Term) -> bool:
    """Code that is loaded by a computed name, and run only for what it changes."""
    if not call.is_statement:
        return False
    maker: Term | None = call
    while maker is not None and maker.kind is not Kind.IMPORT:
        maker = roles.first_origin(maker.receiver)
    return maker is not None and readers.loads_code(maker.name)


def _objects(values: Iterable[Value]) -> Iterator[Instance]:
    """The project's objects among these values, and those that they hold."""
    waiting, seen = list(values), set[Value]()
    while waiting:
        if (value := waiting.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value, Term):
            waiting += [value.receiver] if isinstance(value.event, Whole) and value.receiver else []
        elif isinstance(value, Seq):
            waiting += (entry for _, entry in value.entries)
        elif isinstance(value, Instance | Table):
            waiting += (cell.value for cell in value.cells.values())
        else:
            waiting += (option for _, option in options_of(value))
        if isinstance(value, Instance):
            waiting += [value.contents] if value.contents else []
            yield value


def settle(state: State) -> None:
    """Code that once got an object may use whatever is ever put in its fields. By a hook, it may
    also keep what a layer computes."""
    if state.guesses.are_allowed:
        return
    for node in state.tensors.nodes if state.handed_over else ():
        calls = (state.handed_over.get(weight.term) for _, weight in node.layers)
        if (hooking := next(filter(None, calls), None)) is not None:
            state.tensors.escapes.append(Escape(hooking, [(TRUE, node)]))
    for execution in state.machine.executions if state.shown_objects else ():
        for binding in execution.writes:
            owner = binding.owner
            if isinstance(owner, Instance) and (call := state.shown_objects.get(owner)):
                state.tensors.escape(call, state.tensors.inputs([binding.value]))
