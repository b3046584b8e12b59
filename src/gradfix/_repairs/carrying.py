"""Where to cut or reset the variables that take a graph into the next trip."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Set
from typing import NamedTuple

from gradfix._autograd.graph import Node
from gradfix._autograd.walks import downstream
from gradfix._diagnosis import ports
from gradfix._diagnosis import statements as st
from gradfix._diagnosis.carriers import Carry
from gradfix._diagnosis.records import fields_of, terms_held
from gradfix._interp.records import Binding, Execution, Frame
from gradfix._interp.values import (
    Choice,
    Const,
    Instance,
    Kind,
    Seq,
    Table,
    Term,
    Value,
    bindings_of,
    options_of,
    terms_in,
)
from gradfix._rewrite.edits import Detach, DetachVariable, Edit, Insert, Replace
from gradfix._source.span import Span
from gradfix._torch import operations
from gradfix._torch.events import Wrapped
from gradfix._torch.roles import shadows
from gradfix._torch.terms import operation_name


class StateCut(NamedTuple):
    edits: tuple[Edit, ...]
    names: str
    is_reset: bool


class StateCutter:
    def __init__(self, carry: Carry) -> None:
        self.carry = carry
        self.trace, self.backward, self.trip = carry.trace, carry.backward, carry.trip

    def plans(self) -> Iterator[StateCut]:
        if not self.carry.carriers:
            return
        if forgotten := self._forgotten_results():
            yield StateCut(tuple(forgotten), self.carry.names, is_reset=False)
        events = self.trace.terms(Kind.EVENT)
        wrapped = {s for t in events if isinstance(t.event, Wrapped) for s in shadows(t.receiver)}
        stored = [self._where_stored(binding) for binding in self.carry.carriers]
        at_source = [StateCut(tuple(filter(None, stored)), self.carry.names, is_reset=False)]
        if all(stored) and self.trace.replicas:  # a launcher's wrapper would hide the field
            yield at_source.pop()
        for anchor in self._anchors():
            if self._cuts_a_window(anchor):
                continue
            spelled = [_spelling(binding, anchor, wrapped) for binding in self.carry.carriers]
            edits = [
                self._edit(b, name, anchor)
                for b, name in zip(self.carry.carriers, spelled, strict=True)
            ]
            if None not in edits:
                made = tuple(edit for edit in edits if edit is not None)
                is_reset = any(self._initial_sum(b) is not None for b in self.carry.carriers)
                yield StateCut(made, self.carry.names, is_reset)
        yield from at_source if all(stored) else ()

    def _where_stored(self, binding: Binding) -> Edit | None:
        """If it is only put by for a later update: nothing reads it before the next pass."""
        statement, passes = binding.by.node, [b.term.time for b in self.trace.backwards]
        if not isinstance(statement, ast.Assign) or binding.target is None:
            return None
        runs = st.every_run_of(self.trace, statement)
        writes = [write for run in runs for write in run.writes if write.target is binding.target]
        for write in writes:
            following = next((time for time in passes if time > write.time), None)
            if any(not following or reader.start < following for _, reader in write.readers):
                return None
        nesting, *others = {ports.nesting_of(self.trace, write.value) for write in writes}
        if nesting is None or others or self._initial_sum(binding) is not None:
            return None
        if statement.targets == [binding.target]:
            return Detach(Span.of(binding.by.frame.file.path, statement.value), nesting)
        name = binding.by.frame.file.text_of(binding.target)
        return DetachVariable(st.span_at(binding.by), "after", name, nesting)

    def _forgotten_results(self) -> list[Edit]:
        """`h.detach()` as a statement, which changes nothing."""
        labels = {st.label_of(binding) for binding in self.carry.carriers}
        edits: dict[Edit, None] = {}
        for cut in self.trace.cuts:
            statement = cut.by.node
            is_discarded = isinstance(statement, ast.Expr) and statement.value is cut.node
            if is_discarded and cut.kind is Kind.METHOD and cut.name == "detach" and cut.operands:
                name = cut.frame.file.text_of(cut.operands[0][0])
                if name in labels:
                    edits[Replace(st.span_at(cut.by), f"{name} = {name}.detach()")] = None
        return list(edits)

    def _anchors(self) -> Iterator[Execution]:
        """Statements after which the state has served its backward: the step, the trip's end."""
        backward, loop = self.backward, self.carry.loop
        steps = [step.term.by for step in backward.meant_for if self.trip.spans(step.term.time)]
        callers = [e for e in backward.term.by.stack() if e.start >= self.trip.start]
        for caller in reversed(callers):
            if isinstance(caller.node, ast.Return):
                continue
            later = [e for step in steps if (e := st.in_frame(step, caller.frame))]
            nesting = [e for e in caller.nesting() if e.start >= self.trip.start]
            for level in nesting if caller.frame is loop.by.frame else nesting[-1:]:
                block = st.block_of(level)
                stepped = [e for step in later for e in step.nesting() if e.node in block]
                yield max((level, *stepped), key=lambda execution: execution.start)
                rest = [
                    e for e in st.during(self.trace, caller.start, self.trip.end) if e.node in block
                ]
                if rest and not isinstance(rest[-1].node, ast.Return):
                    yield rest[-1]
        if not callers:
            yield from self._end_of_step()

    def _end_of_step(self) -> Iterator[Execution]:
        """Where a framework goes backward: the last statement before the loss is handed to it."""
        carriers, start = self.carry.carriers, self.trip.start
        writes = [
            write
            for execution in st.during(self.trace, start, self.backward.term.time)
            for write in execution.writes
            if any(
                write.owner is c.owner and st.label_of(write) == st.label_of(c) for c in carriers
            )
        ]
        if not writes or self._spans_trips():
            return
        uses = [write.by for write in writes]
        uses += (e for write in writes for _, e in write.readers if self.trip.spans(e.start))
        last = max(uses, key=lambda execution: execution.start)
        step = [caller for caller in last.stack() if caller.start >= start][-1]
        *_, outermost = step.nesting()
        if not isinstance(outermost.node, ast.Return):
            yield outermost

    def _cuts_a_window(self, anchor: Execution) -> bool:
        """Whether it also runs on trips with no backward, across which the state must flow."""
        around = {e.node for caller in anchor.stack() for e in caller.nesting() if e is not anchor}
        is_skipped = any(
            isinstance(e.node, ast.If) and e.node not in around and e.start >= self.trip.start
            for caller in self.backward.term.by.stack()
            for e in caller.nesting()
        )
        return is_skipped and self._spans_trips()

    def _spans_trips(self) -> bool:
        earlier = (b.term.time for b in self.trace.backwards if b.term.time < self.trip.start)
        last_update = max(earlier, default=0)
        return any(last_update < node.term.time < self.trip.start for node in self.carry.old)

    def _edit(self, binding: Binding, name: str | None, anchor: Execution) -> Edit | None:
        if name is None:
            return None
        if (initial := self._initial_sum(binding)) is not None:
            rest = st.during(self.trace, anchor.end + 1, self.trip.end)
            is_read = any(st.label_of(b) == name for later in rest for _, b in later.reads)
            return None if is_read else Insert(st.span_at(anchor), "after", f"{name} = {initial}")
        code = self._rebuilt(name, _without_constants(binding.value), anchor.frame)
        if constants := set(self._constants_at(anchor, binding)):
            code = self._detached(name, _without_constants(binding.value), anchor.frame)
            if code is None or constants != {None}:
                return None
            code = f"None if {name} is None else {code}"
        if code is not None:
            return Insert(st.span_at(anchor), "after", f"{name} = {code}")
        nesting = ports.nesting_of(self.trace, _without_constants(binding.value))
        return (
            None if nesting is None else DetachVariable(st.span_at(anchor), "after", name, nesting)
        )

    def _constants_at(self, anchor: Execution, carrier: Binding) -> Iterator[object]:
        """What the variable may hold after the anchor, on a trip that has not yet filled it."""
        trace, label = self.trace, st.label_of(carrier)
        writes = [
            write
            for execution in trace.executions
            for write in execution.writes
            if write.owner is carrier.owner and st.label_of(write) == label
        ]
        for run in (execution for execution in trace.executions if execution.node is anchor.node):
            earlier = [write for write in writes if write.time <= run.end]
            remaining = run.guard
            latest = max(earlier, key=lambda write: write.time, default=carrier.previous)
            for binding in bindings_of(latest):
                for guard, value in options_of(binding.value):
                    if isinstance(value, Const) and trace.is_plausible(
                        remaining, binding.guard, guard
                    ):
                        yield value.value
                remaining = trace.guards.without(remaining, binding.guard)

    def _rebuilt(self, path: str, value: Value, frame: Frame) -> str | None:
        """A record like this one, with each field detached that has a graph."""
        (_, record), *others = options_of(value) or [(0, value)]
        fields = fields_of(record)
        if others or not fields or not isinstance(record, Instance):
            return None
        codes = {name: self._detached(f"{path}.{name}", v, frame) for name, v in fields.items()}
        if None in codes.values():
            return None
        maker = _path_to(record.cls, frame) or f"type({path})"
        return f"{maker}({', '.join(f'{name}={code}' for name, code in codes.items())})"

    def _detached(self, path: str, value: Value, frame: Frame) -> str | None:
        if not any(any(self.trace.nodes_in(term)) for term in terms_held(value)):
            return path
        nesting = ports.nesting_of(self.trace, value)
        if nesting is None:
            return self._rebuilt(path, value, frame)
        from gradfix._rewrite.codemods.detach import detached_code  # loads libcst

        return detached_code(path, nesting)

    def _initial_sum(self, binding: Binding) -> str | None:
        """How a running total, or a list of losses, began."""
        statement, label = binding.by.node, st.label_of(binding)
        if isinstance(binding.value, Seq) and binding.value.kind == "list":
            is_empty = isinstance(getattr(statement, "value", None), ast.List)
            return "[]" if is_empty and self._is_only_summed() else None
        value = getattr(statement, "value", None)
        is_sum = isinstance(getattr(statement, "op", None), ast.Add | ast.Sub) or (
            isinstance(value, ast.BinOp)
            and isinstance(value.op, ast.Add | ast.Sub)
            and label in (ast.unparse(value.left), ast.unparse(value.right))
        )
        if not is_sum or not set(terms_in(binding.value)) & set(
            self.trace.loss_terms(self.backward)
        ):
            return None
        for earlier in reversed(st.during(self.trace, 0, self.carry.loop.trips[0].start)):
            for write in earlier.writes:
                if write.owner is binding.owner and st.label_of(write) == label:
                    if not isinstance(earlier.node, ast.Assign) or len(earlier.writes) > 1:
                        return None
                    has_graph = any(self.trace.nodes_in(write.value))
                    return None if has_graph else earlier.frame.file.text_of(earlier.node.value)
        return None

    def _is_only_summed(self) -> bool:
        """Whether the old entries meet no network and are only ever added to the new ones."""
        after: set[Node] = downstream(self.backward, self.carry.old) & self.carry.fresh
        joins = (*operations.COMBINING, "cat")
        return not any(
            node.layers
            or (
                len(node.parents) > 1
                and operations.normalised(operation_name(node.term)) not in joins
            )
            for node in after
        )


def _without_constants(value: Value) -> Value:
    if not isinstance(value, Choice):
        return value
    return Choice([option for option in value.options if not isinstance(option[1], Const)])


def _spelling(binding: Binding, anchor: Execution, wrapped: Set[Term]) -> str | None:
    """How code beside this statement can name the variable, field or key."""
    target, frame = binding.target, anchor.frame
    if isinstance(target, ast.Name):
        is_local = binding.by.frame is frame or target.id in frame.scope.redirected
        is_global = frame.function is None and target.id in binding.by.frame.scope.redirected
        return target.id if is_local or is_global else None
    if binding.owner is None or (holder := _path_to(binding.owner, frame, wrapped)) is None:
        return None
    root = frame.scope.cells.get(re.split(r"\W", holder)[0])
    is_looped = root is not None and isinstance(root.by.node, ast.For)
    if root and is_looped and all(e.node is not root.by.node for e in [*anchor.nesting()][1:]):
        return None  # a loop's variable has it only by the luck of the order
    if isinstance(target, ast.Attribute):
        return f"{holder}.{target.attr}"
    key = target.slice if isinstance(target, ast.Subscript) else None
    if isinstance(key, ast.Constant) or (isinstance(key, ast.Name) and binding.by.frame is frame):
        return f"{holder}[{binding.by.frame.file.text_of(key)}]"
    return None


def _path_to(owner: Value, frame: Frame, wrapped: Set[Term] = frozenset()) -> str | None:
    """A name for one of `wrapped` may stand for its wrapper, which has none of its fields."""
    scopes = [frame.scope, *([frame.scope.parent] if frame.scope.parent else [])]
    paths = [(str(name), cell.value) for scope in scopes for name, cell in scope.cells.items()]
    for _ in range(4):
        paths = [(p, v) for p, v in paths if p == "self" or getattr(v, "shadow", v) not in wrapped]
        for path, value in paths:
            if getattr(value, "origin", value) is getattr(owner, "origin", owner):
                return path
        paths = [part for path, value in paths for part in _parts(path, value)]
    return None


def _parts(path: str, value: Value) -> Iterator[tuple[str, Value]]:
    if isinstance(value, Instance):
        fields = ((str(name), cell.value) for name, cell in value.cells.items())
        yield from ((f"{path}.{name}", inner) for name, inner in fields if name.isidentifier())
        value = value.contents or value
    if isinstance(value, Seq) and value.is_exact:
        yield from ((f"{path}[{index}]", inner) for index, (_, inner) in enumerate(value.entries))
    elif isinstance(value, Table):
        for key, cell in value.cells.items():
            if isinstance(name := value.keys[key], Const):
                yield f"{path}[{name.value!r}]", cell.value
