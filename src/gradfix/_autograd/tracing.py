"""Runs one entry point and replays its log."""

from __future__ import annotations

from gradfix._autograd.library import Torch
from gradfix._autograd.replay import replay
from gradfix._autograd.roles import Roles, is_unseen
from gradfix._autograd.state import Assumption
from gradfix._autograd.trace import Trace
from gradfix._interp.budgets import BudgetError
from gradfix._interp.entries import Entry, run_entry
from gradfix._interp.interpreter import Interpreter
from gradfix._interp.values import Kind, Term, terms_in
from gradfix._source.project import Project, SourceFile

_GENERATED = ("fake", "gen", "synth")


def trace_entry(project: Project, file: SourceFile, entry: Entry, watched: frozenset[str]) -> Trace:
    """Raises BudgetError where not even a part of the run can be had."""
    library = Torch()
    machine = Interpreter(project, library, watched, file)
    gap = f"{file.document.masked[0]}" if file.document.masked else None
    try:
        run_entry(machine, entry)
    except BudgetError as error:
        gap = str(error)
    except RecursionError:
        gap = "it is nested too deeply"
    machine.guards.renew_budget()
    known = Roles(machine.log)
    is_open = bool(entry.function)
    trace = Trace(replay(machine, known, {}), library.hooks, is_open=is_open, gap=gap)
    if assumptions := _unbound_outputs(trace):
        trace = Trace(replay(machine, known, assumptions), library.hooks, is_open=is_open, gap=gap)
    return trace


def _unbound_outputs(trace: Trace) -> dict[Term, Assumption]:
    """Where an excerpt's loss misses the network stepped for it, an unbound input is its output."""
    assumptions: dict[Term, Assumption] = {}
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
            for term in trace.machine.log
            if term.kind is Kind.FREE and term.trip is backward.term.trip
            if term.time < backward.term.time and term.name.lower().startswith(_GENERATED)
            if term.origin not in trace.state.roles.networks
        ]
        if len({term.origin for term in unbound}) > 1:
            unbound = [term for term in unbound if term.name.lower().startswith(_GENERATED)]
        if len({term.origin for term in unbound}) == 1:
            first = min(unbound, key=lambda term: term.time)
            assumptions.setdefault(first.origin, Assumption(missed[0].term, first.node))
    return assumptions
