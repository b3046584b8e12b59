"""Keeps the other readers of a value whole when its statement is moved or repeated."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence

from gradfix._autograd.trace import Trace
from gradfix._diagnosis import statements as st
from gradfix._interp.records import Binding, Execution, Loop
from gradfix._interp.values import Seq, Table, Value, options_of
from gradfix._source.span import Span

_END_OF_LINE = 1 << 20


def movable(
    trace: Trace, chosen: Sequence[Execution], anchor: Execution, into: Loop | None
) -> list[Execution]:
    """Those of the statements that need not also stay where they are."""
    moved: list[Execution] = []
    after = _reach_of(anchor, into)
    for statement in reversed(chosen):
        runs = st.every_run_of(trace, statement.node)
        writes = [b for run in runs for part in st.parts_of(trace, run) for b in part.writes]
        sets_fields = any(
            binding.owner is not None
            for inner in st.during(trace, statement.start, statement.end)
            if inner.frame is not statement.frame
            for binding in inner.writes
        )
        areas = [after, *map(st.span_at, (*moved, statement))]
        stays = not writes or sets_fields or _fills_for_others(trace, statement, anchor, areas)
        if not stays and all(_is_read_only_in(trace, b, areas) for b in writes):
            moved.append(statement)
    return moved


def _fills_for_others(
    trace: Trace, statement: Execution, anchor: Execution, areas: Sequence[Span]
) -> bool:
    """Whether it changes a list or a dict that is read, under any name, on its way down."""
    changed = {born for time, born in trace.side_effects if statement.spans(time)}
    return bool(changed) and any(
        _holds(binding.value, changed)
        for reader in st.during(trace, statement.end + 1, anchor.start - 1)
        if not any(area.contains(st.span_at(e)) for e in reader.stack() for area in areas)
        for _, binding in reader.reads
    )


def _holds(value: Value, births: set[int], depth: int = 3) -> bool:
    if isinstance(value, Seq | Table) and value.born in births:
        return True
    if isinstance(value, Table):
        parts = [cell.value for cell in value.cells.values()]
    else:
        options = value.entries if isinstance(value, Seq) else options_of(value)
        parts = [part for _, part in options if part is not value]
    return depth > 0 and any(_holds(part, births, depth - 1) for part in parts)


def _reach_of(anchor: Execution, into: Loop | None) -> Span:
    """The code that runs only after the anchor has."""
    place, block = st.span_at(anchor), st.block_of(anchor)
    is_on_top = into is not None and anchor.outer is into.by and anchor.node is block[0]
    if into is not None and is_on_top and not into.may_be_empty:
        block = st.block_of(into.by)
    return Span(place.path, place.line, 0, block[-1].end_lineno or 0, _END_OF_LINE)


def _is_read_only_in(trace: Trace, binding: Binding, areas: Sequence[Span]) -> bool:
    return not st.has_unseen_reader(trace, binding) and all(
        any(area.contains(st.span_at(execution)) for execution in reader.stack() for area in areas)
        for _, reader in binding.readers
    )


def new_names(
    trace: Trace,
    chosen: Sequence[Execution],
    moved: Sequence[Execution],
    users: Sequence[Execution],
    anchor: Execution,
    into: Loop | None,
) -> Iterator[tuple[list[Span], str]]:
    """A copy takes a new name where other code goes on to read the old value."""
    frame = anchor.frame
    later = {n.term.by for b in trace.backwards if b.term.time >= anchor.start for n in b.reach}
    feeding = {*(st.in_frame(execution, frame) for execution in later), *users}
    copies = [part for e in chosen if e not in moved for part in st.parts_of(trace, e)]
    names = {b.target.id for part in copies for b in part.writes if isinstance(b.target, ast.Name)}
    earlier = [e for e in st.during(trace, chosen[0].start, anchor.start - 1) if e.frame is frame]
    for name in sorted(names):
        bindings = [b for e in earlier for b in e.writes if st.label_of(b) == name]
        own = [b for b in bindings if any(e.spans(b.by.start) for e in chosen)]
        reads = [(b, node, e) for b in bindings for node, e in b.readers if e.start >= anchor.start]
        others = [e for b, _, e in reads if b not in own or not (into or e in feeding)]
        renamed = [(node, e) for b, node, e in reads if b in own and e not in others]
        is_updated = any(isinstance(b.by.node, ast.AugAssign) for b in own)
        if not others or is_updated or any(e.frame is not frame for _, e in renamed):
            continue
        inner = [n for b in own for n, e in b.readers if any(c.spans(e.start) for c in chosen)]
        nodes = [*(b.target for b in own), *(node for node, _ in renamed), *inner]
        spans = [Span.of(frame.file.path, node) for node in dict.fromkeys(nodes) if node]
        yield spans, st.unused_name(frame, name)
