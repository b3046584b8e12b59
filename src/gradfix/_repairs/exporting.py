"""Where to detach a tensor that is on its way out of torch."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from gradfix._autograd.graph import Refusal, Refused
from gradfix._autograd.trace import Trace
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._interp.values import Kind, Term, Value, terms_in
from gradfix._rewrite.edits import Detach, Edit
from gradfix._source.span import Span


def detached_for(trace: Trace, runs: Sequence[Refusal]) -> tuple[Edit, ...]:
    """Nothing unless the expression is alike, and made of tensors, every time that it runs."""
    edits: dict[Edit | None, None] = {}
    for run in runs:
        places = list(_operands(trace, run))
        if not places and run.kind is Refused.COPY:
            places = list(_fields(trace, run))
        edits.update(dict.fromkeys(places or [None]))
    return () if None in edits else tuple(edit for edit in edits if edit)


def _operands(trace: Trace, run: Refusal) -> Iterator[Edit | None]:
    term = run.term
    if run.kind is Refused.COPY:
        arguments = getattr(term.node, "args", ())
        copies = [t for t in st.terms_of(trace, term.by) if t.node is term.node and t.event]
        is_alone = len(copies) == 1
        is_named = any(n in arguments and b.value is run.subject for n, b in term.by.reads)
        if arguments and is_alone and (is_named or run.subject.node is arguments[0]):
            yield Detach(Span.of(term.frame.file.path, arguments[0]))
        return
    alike = [other for other in trace.once(_calls).get(term.node, ()) if other.operands]
    for position, (node, value) in enumerate(term.operands):
        if run.subject in terms_in(value):
            values = [other.operands[position][1] for other in alike]
            yield _detach(trace, term, node, values)


def _calls(trace: Trace) -> dict[ast.AST, list[Term]]:
    found: dict[ast.AST, list[Term]] = {}
    for term in trace.terms(Kind.CALL, Kind.METHOD):
        found.setdefault(term.node, []).append(term)
    return found


def _detach(trace: Trace, term: Term, node: ast.expr, values: Sequence[Value]) -> Edit | None:
    nesting, *others = {ports.nesting_of(trace, value) for value in values}
    if term.kind is Kind.METHOD:  # what has `.numpy()` is a tensor
        nesting, others = (), []
    if nesting is None or others:
        return None
    if isinstance(node, ast.ListComp) and nesting == ("list",):
        node, nesting = node.elt, ()
    while isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "cpu":
        node = getattr(node.func, "value", node)
    return Detach(Span.of(term.frame.file.path, node), nesting)


def _fields(trace: Trace, run: Refusal) -> Iterator[Edit | None]:
    for execution in st.during(trace, run.subject.by.start, run.term.time):
        for write in execution.writes:
            if write.owner is not None and write.value is run.subject:
                statement = execution.node
                is_plain = isinstance(statement, ast.Assign) and statement.targets == [write.target]
                is_read = any(
                    reader.start < _next_pass(trace, write.time) for _, reader in write.readers
                )
                value = Span.of(execution.frame.file.path, getattr(statement, "value", statement))
                yield Detach(value) if is_plain and not is_read else None


def _next_pass(trace: Trace, time: int) -> int:
    return next((b.term.time for b in trace.backwards if b.term.time > time), time)
