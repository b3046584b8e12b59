"""Runs one entry point and replays its log."""

from __future__ import annotations

from typing import NamedTuple

from gradfix._autograd.replay.handlers import replay
from gradfix._autograd.replay.state import UnboundOutput
from gradfix._autograd.trace import Trace
from gradfix._interp.budgets import BudgetError, FruitlessError
from gradfix._interp.entries import Entry, run_entry
from gradfix._interp.informed import InformedInterpreter
from gradfix._interp.interpreter import Interpreter
from gradfix._interp.values import Instance, Kind, Term, terms_in
from gradfix._source.project import Project, SourceFile
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Guesses
from gradfix._torch.library import Torch
from gradfix._torch.roles import Roles, is_unseen


class Strategy(NamedTuple):
    """How a run was made. Two runs can be compared only if they were made alike."""

    in_full: frozenset[str] = frozenset()  # the classes for which no shortcut is taken
    put_off: frozenset[str] = frozenset()  # those that should be, once there is a finding


def trace_entry(
    project: Project, file: SourceFile, entry: Entry, strategy: Strategy
) -> tuple[Trace, Strategy]:
    """Starts with this strategy, and says with which it ended.

    Raises BudgetError where not even a part of the run can be had.
    """
    kind = InformedInterpreter if entry.is_observed else Interpreter
    trace = _traced(kind(project, Torch(strategy.in_full), entry.watched, file, entry.facts), entry)
    more = trace.oversimplified
    if trace.is_rough and not trace.faults:  # its coverage already says that it may miss something
        return trace, strategy._replace(put_off=frozenset(more))
    # An in-place operation within a forward pass. Once that is mended, a plan might be made.
    callees = (frame.callee for fault in trace.faults for frame in fault.cause.term.frame.stack())
    more.update(callee.cls.name for callee in callees if isinstance(callee, Instance))
    strategy = strategy._replace(in_full=strategy.in_full | more)
    if more & trace.condensed:
        return trace_entry(project, file, entry, strategy)
    return trace, strategy


def _traced(machine: Interpreter, entry: Entry) -> Trace:
    masked = machine.frame.file.document.masked
    gap = machine.gap_here(masked[0]) if masked else None
    try:
        run_entry(machine, entry)
    except BudgetError as error:
        if machine.patience is not None:
            raise FruitlessError(str(error)) from error
        gap = machine.gap_here(str(error))
    except RecursionError:
        gap = machine.gap_here("it is nested too deeply")
    gap = gap or machine.blind_spot or machine.gap
    machine.guards.renew_budget()
    known, is_open = Roles(machine.log), bool(entry.function)
    trace = Trace(replay(machine, known, {}, Guesses(are_allowed=True)), is_open=is_open, gap=gap)
    if unbound_outputs := _unbound_outputs(trace):
        trace = Trace(
            replay(machine, known, unbound_outputs, Guesses(are_allowed=True)),
            is_open=is_open,
            gap=gap,
        )
    return trace


def _unbound_outputs(trace: Trace) -> dict[Term, UnboundOutput]:
    """Where an excerpt's loss misses the network stepped for it, an unbound input is its output."""
    unbound_outputs: dict[Term, UnboundOutput] = {}
    for backward in trace.first_of_each(trace.backwards):
        missed = [weight for weight in trace.intended_for(backward) if trace.is_unseen(weight)]
        if len(missed) != 1 or trace.trained_by(backward) or not is_unseen(missed[0].term):
            continue
        unbound = [
            term
            for node in backward.reach
            if node.is_opaque
            for value in node.term.args
            for term in terms_in(value)
            if term.kind is Kind.FREE
        ]
        unbound = unbound or [
            term
            for term in trace.log
            if term.kind is Kind.FREE and term.trip is backward.term.trip
            if term.time < backward.term.time and by_name.is_generated(term.name)
            if term.origin not in trace.roles.networks
        ]
        if len({term.origin for term in unbound}) > 1:
            unbound = [term for term in unbound if by_name.is_generated(term.name)]
        if len({term.origin for term in unbound}) == 1:
            first = min(unbound, key=lambda term: term.time)
            unbound_outputs.setdefault(first.origin, UnboundOutput(missed[0].term, first.node))
    return unbound_outputs
